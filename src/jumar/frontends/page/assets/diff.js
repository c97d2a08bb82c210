// One file's unified diff.

function diffLines(diff) {
  const lines = [];
  let old = 0, now = 0, inHunks = false;
  for (const text of diff.replace(/\n$/, "").split("\n")) {
    const hunk = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(text);
    if (hunk) [old, now, inHunks] = [+hunk[1], +hunk[2], true];
    if (!inHunks && /^(---|\+\+\+) |^$/.test(text)) continue;
    if (hunk) lines.push({ kind: "hunk", text });
    else if (!inHunks || !" +-".includes(text[0])) lines.push({ kind: "remark", text });
    else if (text[0] === "+") lines.push({ kind: "added", text, now: now++ });
    else if (text[0] === "-") lines.push({ kind: "removed", text, old: old++ });
    else lines.push({ kind: "same", text, old: old++, now: now++ });
  }
  return lines;
}

/** Groups lines into rows. Side by side, a removed line shares its row with the line that replaces it. */
function diffRows(lines, sideBySide) {
  const rows = [];
  let unpaired = 0; // the first row that holds only a removed line
  for (const line of lines) {
    if (sideBySide && line.kind === "added" && unpaired < rows.length) {
      rows[unpaired++].lines.push(line);
      continue;
    }
    rows.push({ lines: [line] });
    if (line.kind !== "removed") unpaired = rows.length;
  }
  // A key does not depend on line numbers, which an edit further up would change.
  const counts = new Map();
  for (const row of rows) {
    const text = row.lines.map((line) => `${line.untested ? "!" : ""}${line.text}`).join("\n");
    counts.set(text, (counts.get(text) ?? 0) + 1);
    row.key = `${counts.get(text)} ${text}`;
  }
  return rows;
}

/** A line's text, with the words highlighted in which it differs from the line beside it. */
function comparedText(text, otherText) {
  const [words, others] = [text, otherText].map((line) => line.slice(1).match(/\w+|\s+|[^\w\s]+/g) ?? []);
  const shorter = Math.min(words.length, others.length);
  let head = 0, tail = 0;
  while (head < shorter && words[head] === others[head]) head += 1;
  while (head + tail < shorter && words.at(-1 - tail) === others.at(-1 - tail)) tail += 1;
  if (!head && !tail) return markInvisible(text);
  const part = (start, end) => markInvisible(words.slice(start, end).join(""));
  const end = words.length - tail;
  return [text[0], part(0, head), el("span.differs", part(head, end)), part(end)];
}

function diffRowView(row) {
  const lineNodes = row.lines.map(({ kind, text, untested }, index) => {
    const other = row.lines[1 - index];
    const shown = other ? comparedText(text, other.text) : markInvisible(text);
    return el(`div.line.${kind}${untested ? ".untested" : ""}`,
      el("code", shown, untested && el("span.mark-untested", "no test runs this")));
  });
  const update = ({ lines }) =>
    lines.forEach(({ old = "", now = "" }, index) => Object.assign(lineNodes[index].dataset, { old, new: now }));
  return { node: el("div.row", lineNodes), update };
}

class DiffView {
  #rows = new PagedList(el("div.diff"), { noun: "line", first: 1000, step: 5000, create: diffRowView });
  node = el("div", this.#rows.box, this.#rows.more);

  show(lines, sideBySide = false) {
    this.#rows.box.classList.toggle("split", sideBySide);
    this.#rows.show(diffRows(lines, sideBySide));
    return this.node;
  }
}

