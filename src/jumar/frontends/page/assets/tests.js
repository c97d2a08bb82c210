// The check's tests, before the latest turn and after it.

const STATUS_TONES = { passed: "good", failed: "bad", skipped: "plain" };

function comparedTests(before, after) {
  const tests = new Map();
  for (const [side, run] of Object.entries({ before, after })) {
    for (const test of run?.report?.tests ?? []) tests.set(test.id, { ...tests.get(test.id), key: test.id, [side]: test });
  }
  // Tests that need attention come first: broken, still failing, gone or changed, then the rest.
  const rank = ({ before: old, after: now }) => {
    if (now?.status === "failed") return old?.status === "failed" ? 1 : 0;
    const notable = after ? old?.status !== now?.status : old.status === "failed";
    return notable ? 2 : 3;
  };
  return [...tests.values()].sort((one, other) => rank(one) - rank(other));
}

function testCells({ key, before, after }, runs) {
  const cell = (test, run) =>
    el("td", test ? badge(capitalize(test.status), STATUS_TONES[test.status]) : el("span.quiet", run ? "absent" : "–"));
  const last = after ?? before;
  const why = last.status === "failed" && last.message && el("p.note", last.message);
  const [, place, name] = /^(.*::|[\w./-]*\.(?=\w+$))?(.*)$/s.exec(key);
  const title = el("th", { scope: "row" }, el("code.place", place), el("code", name), why);
  return [title, cell(before, runs.before), cell(after, runs.after)];
}

class TestsView {
  #runs = {};
  #tests = new PagedList(el("tbody"), { noun: "test", first: 200, create: () => this.#row() });
  #command = el("div");
  #outputs = { before: el("div"), after: el("div") };
  #table = el("table.tests",
    el("thead", el("tr", ["Test", "Before", "After"].map((name) => el("th", { scope: "col" }, name)))),
    this.#tests.box);
  node = el("div", this.#command, this.#table, this.#tests.more, this.#outputs.before, this.#outputs.after);

  show({ before, after, started }) {
    redraw(this.#command, [before, after, started], () => {
      this.#runs = { before, after };
      const tests = comparedTests(before, after);
      this.#tests.show(tests);
      this.#table.hidden = !tests.length;
      for (const [side, run] of Object.entries(this.#runs)) {
        const summary = run && [el("span.name", `Output ${side}`), el("span.subject", checkSummary(run))];
        redraw(this.#outputs[side], [run], () => run && fold(".step", summary, () => output(run.output), !tests.length));
      }
      if (!before && !after) return el("p.empty", started?.check ? "The check has not run yet." : "This run has no check.");
      return started?.check && el("p.note.command", "Check: ", el("code", started.check));
    });
  }

  #row() {
    const node = el("tr");
    const update = (test) => redraw(node, [test.before, test.after, this.#runs.after], () => testCells(test, this.#runs));
    return { node, update };
  }
}

