// The Changes tab. It is updated in place, because a run may go on while its diff is read.

const SCOPES = { turn: "Latest turn", run: "Whole run" };
const LINES_OPEN_AT_FIRST = 1500;
const LINES_WITHOUT_AN_INDEX = 80;

/** Adds the diff's lines to a file of the API. Its counts come from those only where the API has none. */
function readFile(file, untested, symlinks) {
  const lines = diffLines(file.diff);
  const ranges = untested.filter(({ path }) => path === file.path);
  const added = lines.filter((line) => line.kind === "added");
  for (const line of added) {
    line.untested = ranges.some(({ first_line, last_line }) => first_line <= line.now && line.now <= last_line);
  }
  return {
    ...file,
    key: file.path,
    lines,
    added: file.added ?? added.length,
    removed: file.removed ?? lines.filter((line) => line.kind === "removed").length,
    untested: added.filter((line) => line.untested).length,
    symlink: symlinks.has(file.path),
    hasInvisible: markInvisible(file.path, INVISIBLE_IN_NAMES).length > 1,
  };
}

function countsView({ added, removed }) {
  return el("span.counts", added && el("span.good", `+${number(added)}`), removed && el("span.bad", `−${number(removed)}`));
}

function fileSummary(file) {
  return [
    el("code.path", markInvisible(file.path, INVISIBLE_IN_NAMES)),
    file.kind !== "modified" && badge(capitalize(file.kind), file.kind === "added" ? "good" : "bad"),
    file.symlink && badge("Symlink", "wait"),
    file.hasInvisible && badge("Invisible character", "wait"),
    file.truncated && badge("Too long to show in full", "bad"),
    file.untested && badge(`${pluralize(file.untested, "line")} untested`, "wait"),
    countsView(file),
  ];
}

/** One file, whose diff is built when it is opened. */
class FileView {
  #file;
  #drawn = [];
  #diff = new DiffView();
  #summary = el("summary");
  #empty = el("div");
  node = el("details.file", { toggle: () => this.#onToggle() }, this.#summary, this.#empty, this.#diff.node);

  constructor({ open }) {
    this.node.open = open;
  }

  update(file) {
    this.#file = file;
    redraw(this.#summary, [file.diff, file.kind, file.untested, file.symlink], () => fileSummary(file));
    fill(this.#empty, !file.lines.length && el("p.empty", "It is empty."));
    const state = [file.diff, file.untested, file.sideBySide];
    if (!this.node.open || state.every((value, index) => value === this.#drawn[index])) return;
    this.#drawn = state;
    this.#diff.show(file.lines, file.sideBySide && file.kind === "modified");
  }

  #onToggle() {
    this.update(this.#file);
    // A file that is closed from far down its diff would otherwise leave the screen.
    if (!this.node.open && document.activeElement === this.#summary) this.node.scrollIntoView({ block: "nearest" });
  }
}

class ChangesView {
  #files = new PagedList(el("div.files"), { noun: "file", first: 100, create: (file) => new FileView(file) });
  #shown = [];
  #sideBySide = false;
  #totals = el("p.totals");
  #index = new PagedList(el("div.index"), { noun: "file", first: 100, create: (file) => this.#indexEntry(file) });
  #scopes;
  #split = el("button.choice.split-choice", { "aria-pressed": false, click: () => this.#toggleSplit() }, "Side by side");
  #fold = el("button.choice", { click: () => this.#toggleAll() }, "Close all");

  constructor(chooseScope) {
    this.#scopes = Object.entries(SCOPES).map(([value, name]) =>
      el("button.choice", { value, click: () => chooseScope(value) }, name),
    );
    const tools = el("div.tools", this.#totals, this.#scopes, this.#split, this.#fold);
    this.node = el("div", tools, this.#index.box, this.#files.box, this.#files.more);
    this.node.addEventListener("toggle", () => this.#labelFold(), true);
  }

  /** `files` is null while the changes are not known. `current` is false while newer ones are fetched. */
  show({ files, current, scope, underReview, runState: { turns, untested, symlinks } }) {
    for (const button of this.#scopes) Object.assign(button, { hidden: turns < 2, ariaPressed: button.value === scope });
    this.#split.hidden = this.#fold.hidden = !files?.length;
    this.#files.box.hidden = !files;
    if (!files) this.#index.box.hidden = true;
    redraw(this.#totals, [files, untested, underReview, current], () => {
      if (!files) return "Loading the changes…";
      this.#shown = files.map((file) => readFile(file, untested ?? [], symlinks));
      this.#showFiles();
      const total = (field) => this.#shown.reduce((sum, file) => sum + Number(file[field]), 0);
      const [symlinkCount, invisibleCount] = [total("symlink"), total("hasInvisible")];
      const count = files.length ? pluralize(files.length, "file") : "No files";
      return [
        `${count} ${underReview && current ? "under review" : "changed"}`,
        countsView({ added: total("added"), removed: total("removed") }),
        symlinkCount && badge(pluralize(symlinkCount, "symlink"), "wait"),
        invisibleCount && badge(`${pluralize(invisibleCount, "name")} with an invisible character`, "wait"),
        !current && el("span.aside", "Updating…"),
      ];
    });
  }

  #showFiles() {
    let room = LINES_OPEN_AT_FIRST;
    for (const file of this.#shown) {
      Object.assign(file, { open: room > 0, sideBySide: this.#sideBySide });
      room -= Math.min(file.lines.length, 1000);
    }
    this.#files.show(this.#shown);
    const needsIndex = this.#shown.length > 1 && LINES_OPEN_AT_FIRST - room > LINES_WITHOUT_AN_INDEX;
    this.#index.show(needsIndex ? this.#shown : []);
    this.#index.box.hidden = !needsIndex;
  }

  #indexEntry({ key }) {
    const jump = () => {
      const { node } = this.#files.views.get(key);
      node.open = true;
      node.scrollIntoView();
      node.firstChild.focus();
    };
    const node = el("button", { click: jump });
    return { node, update: (file) => redraw(node, [file.diff, file.kind, file.untested], () => fileSummary(file)) };
  }

  #toggleSplit() {
    this.#split.ariaPressed = this.#sideBySide = !this.#sideBySide;
    this.#showFiles();
  }

  get #anyOpen() {
    return [...this.#files.views.values()].some((view) => view.node.open);
  }

  #toggleAll() {
    const open = !this.#anyOpen;
    for (const view of this.#files.views.values()) view.node.open = open;
  }

  #labelFold() {
    fill(this.#fold, this.#anyOpen ? "Close all" : "Open all");
  }
}

