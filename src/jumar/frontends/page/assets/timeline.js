// The timeline of one agent. Only the latest rows are in the document, so that a long run stays fast.

const ROWS_PER_PAGE = 150;
const MAX_ROWS = 450;
const SUBJECTS = ["command", "pattern", "file_path", "url", "description", "task_id", "skill", "text", "path"];
const CALL_TONES = { waiting: "plain", running: "busy", failed: "bad", denied: "bad", unfinished: "plain" };

class Timeline {
  #rows;
  #views = [];
  #first = 0;
  #list = el("ol.rows");
  #earlier = el("button.more", { type: "button", click: () => this.#showEarlier() });
  #later = el("button.more", { type: "button", hidden: "", click: () => this.#showLatest() });
  node = el("div", this.#earlier, this.#list, this.#later);

  /** Draws new rows. If the reader `follows` the end, they replace old ones; otherwise they wait. */
  sync(rows, follows = false) {
    const undrawn = () => rows.length - this.#first - this.#views.length;
    follows &&= this.#later.hidden;
    if (rows !== this.#rows || (follows && undrawn() > ROWS_PER_PAGE)) {
      [this.#rows, this.#views, this.#first] = [rows, [], Math.max(0, rows.length - ROWS_PER_PAGE)];
      fill(this.#list);
    }
    while (follows && this.#views.length > MAX_ROWS - ROWS_PER_PAGE) {
      this.#views.shift().node.remove();
      this.#first += 1;
    }
    while (undrawn() && this.#views.length < MAX_ROWS) {
      this.#views.push(rowView(rows[this.#first + this.#views.length]));
      this.#list.append(this.#views.at(-1).node);
    }
    for (const view of this.#views) view.sync();
    [this.#earlier.hidden, this.#later.hidden] = [!this.#first, !undrawn()];
    redraw(this.#earlier, [this.#first], () => `Show earlier steps (${number(this.#first)} more)`);
    redraw(this.#later, [undrawn()], () => `Go to the latest steps (${number(undrawn())} more)`);
  }

  #showLatest() {
    const rows = this.#rows;
    this.#rows = null;
    this.sync(rows);
    Object.assign(this.#views.at(-1).node, { tabIndex: -1 }).focus();
  }

  #showEarlier() {
    const first = Math.max(0, this.#first - 2 * ROWS_PER_PAGE);
    const views = this.#rows.slice(first, this.#first).map(rowView);
    const anchor = this.#views[0].node;
    const top = anchor.getBoundingClientRect().top;
    this.#list.prepend(...views.map((view) => view.node));
    [this.#views, this.#first] = [[...views, ...this.#views], first];
    this.sync(this.#rows);
    anchor.tabIndex = -1;
    anchor.focus({ preventScroll: true });
    scrollBy(0, anchor.getBoundingClientRect().top - top);
  }
}

function rowView(row) {
  const node = el(`li.is-${row.kind}`);
  if (ROWS[row.kind]) return { node, sync: () => redrawRow(node, row) };

  const [summary, given, result] = [el("summary"), el("div"), el("div")];
  const step = el("details.step", { toggle: () => sync() }, summary, el("div.inside", given, result));
  let inner = null;
  const sync = () => {
    redraw(summary, [row.stamp], () => callSummary(row));
    if (row.subagent && !node.classList.contains("delegated")) {
      node.classList.add("delegated");
      step.lastChild.append((inner = new Timeline()).node);
      step.open ||= !row.subagent.ended;
    }
    if (!step.open) return;
    redraw(given, [JSON.stringify(row.call?.arguments), row.subagent], () => callArguments(row));
    redraw(result, [row.finished, row.deltas], () => callResult(row));
    inner?.sync(row.subagent.rows);
  };
  node.append(step);
  return { node, sync };
}

/** Redraws a row that has changed. It stays open, and keeps the focus. */
function redrawRow(node, row) {
  const old = node.firstChild;
  const hadFocus = node.contains(document.activeElement);
  redraw(node, [row.stamp], () => ROWS[row.kind](row));
  if (node.firstChild === old) return;
  if (old?.open) node.firstChild.open = true;
  if (hadFocus) node.querySelector("summary")?.focus({ preventScroll: true });
}

function subagentState({ ended }) {
  if (!ended) return "running";
  return ended.reason === "done" ? "done" : "failed";
}

function callSummary({ call, state, finished, subagent, deltas }) {
  const given = subagent?.started ?? call.arguments;
  const subject = subagent ? given.description || given.prompt : given[SUBJECTS.find((name) => name in given)];
  const steps = Array.isArray(given.todos) && given.todos;
  const progress = steps && `${steps.filter((step) => step?.status === "completed").length} of ${steps.length} done`;
  state ??= subagentState(subagent);
  return [
    el("span.name", oneLine(subagent ? given.name : call.name, 80)),
    el(subagent || steps ? "span.subject" : "code.subject", typeof subject === "string" ? oneLine(subject) : progress),
    deltas?.length && badge(pluralize(deltas.length, "file"), "plain"),
    state === "done" ? el("span.aside", finished && duration(finished.seconds ?? 0)) : badge(capitalize(state), CALL_TONES[state]),
  ];
}

function callArguments({ call, subagent }) {
  if (subagent) return el("div.user", el("div.label", "Task"), el("p", subagent.started.prompt));
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  return Object.entries(call.arguments).slice(0, 100).map(([name, value]) => [el("div.label", name), output(shown(value))]);
}

function callResult({ finished, subagent, deltas }) {
  if (subagent) return finished?.result.is_error && el("p.note.warning", finished.result.text);
  return [
    finished && [el("div.label", "Result"), output(finished.result.text)],
    deltas?.length && el("p.note.changed", "Changed", fileNames(deltas)),
  ];
}

