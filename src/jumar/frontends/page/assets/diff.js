// Unified diffs.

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

function diffView(lines) {
  const box = el("div.diff");
  const more = paged(box, lines, 500, "line", ({ kind, text, old, now, untested }) =>
    el(`div.line.${kind}${untested ? ".untested" : ""}`, { "data-old": old ?? "", "data-new": now ?? "" },
      el("code", text, untested && el("span.mark-untested", "no test runs this"))),
  );
  return [box, more];
}

function changesView(files, untested) {
  if (!files.length) return el("p.empty", "No files have changed.");
  const box = el("div.files");
  let room = 1500; // lines that are open at first
  const more = paged(box, files, 100, "file", (file) => {
    const lines = diffLines(file.diff);
    const ranges = untested.filter(({ path }) => path === file.path);
    const inRange = (now) => ranges.some(({ first_line, last_line }) => first_line <= now && now <= last_line);
    const marked = lines.filter((line) => line.kind === "added" && inRange(line.now));
    for (const line of marked) line.untested = true;
    const count = (kind) => lines.filter((line) => line.kind === kind).length;
    const [added, removed] = [count("added"), count("removed")];
    const summary = [
      el("code.path", file.path),
      file.kind !== "modified" && badge(capitalize(file.kind), file.kind === "added" ? "good" : "bad"),
      marked.length && badge(`${pluralize(marked.length, "line")} untested`, "wait"),
      el("span.counts", added && el("span.good", `+${added}`), removed && el("span.bad", `−${removed}`)),
    ];
    room -= Math.min(lines.length, 500);
    return fold(".file", summary, () => (lines.length ? diffView(lines) : el("p.empty", "It is empty.")), room > 0);
  });
  return [box, more];
}

