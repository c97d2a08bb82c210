// What a reader has typed, and where they were.

/** Storage lasts as long as the tab. Where it is forbidden or full, values last as long as the page. */
function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

/** Keeps a field's text across a reload. */
function keepDraft(field, name) {
  field.value = stored((storage) => storage.getItem(`jumar-${name}`)) ?? "";
  field.addEventListener("input", () => stored((storage) => storage.setItem(`jumar-${name}`, field.value)));
}

function clearDraft(field, name) {
  field.value = "";
  stored((storage) => storage.removeItem(`jumar-${name}`));
}

/** The scroll positions and the focus inside a node, which a browser forgets when the node is taken out. */
class Place {
  #top = 0;
  #boxes = new Map();
  #focused = null;

  constructor(node) {
    node.addEventListener("scroll", ({ target }) => this.#boxes.set(target, null), true);
    node.addEventListener("focusin", ({ target }) => (this.#focused = target));
  }

  save() {
    this.#top = scrollY;
    for (const box of this.#boxes.keys()) this.#boxes.set(box, [box.scrollLeft, box.scrollTop]);
  }

  restore() {
    // Never a button that acts: the key that opened the run might press it too.
    if (!this.#focused?.matches(".buttons button, .state button")) this.#focused?.focus({ preventScroll: true });
    for (const [box, position] of this.#boxes) if (position) box.scrollTo(...position);
    scrollTo(0, this.#top);
  }
}

