// Long lists that change while they are read.

/** Makes `wanted` the children of `box`. A node that is in its place stays, with its focus and selection. */
function setChildren(box, wanted) {
  const kept = new Set(wanted);
  for (const child of [...box.children]) if (!kept.has(child)) child.remove();
  let next = box.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else box.insertBefore(node, next);
  }
}

/** Shows the first items of a list in `box`, and has a button, `more`, for the next ones.
 *
 * `create(item)` returns a view: `{node, update(item)}`. An item keeps its view as long as its `key` stays
 * in the list, so that the browser keeps the reader's place.
 */
class PagedList {
  more = el("button.more", { type: "button", hidden: "", click: () => this.#showMore() });
  views = new Map();
  #items = [];

  constructor(box, { noun, first, step = first, create }) {
    Object.assign(this, { box, noun, limit: first, step, create });
  }

  show(items) {
    const lastSeen = items.findLastIndex(({ key }) => this.views.has(key));
    const shown = items.slice(0, Math.max(this.limit, lastSeen + 1));
    this.#items = items;
    this.views = new Map(shown.map((item) => [item.key, this.views.get(item.key) ?? this.create(item)]));
    for (const item of shown) this.views.get(item.key).update(item);
    setChildren(this.box, Array.from(this.views.values(), (view) => view.node));
    this.more.hidden = shown.length === items.length;
    fill(this.more, `Show more (${pluralize(items.length - shown.length, this.noun)} left)`);
  }

  /** Reading goes on at the first new item, which takes the button's place and its focus. */
  #showMore() {
    const seen = this.views.size;
    const { top } = this.more.getBoundingClientRect();
    this.limit = seen + this.step;
    this.show(this.#items);
    const node = this.box.children[seen];
    node.tabIndex = -1;
    node.focus({ preventScroll: true });
    scrollBy(0, node.getBoundingClientRect().top - top);
  }
}

