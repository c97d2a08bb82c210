// The check's tests, before the latest turn and after it.

const STATUS_TONES = { passed: "good", failed: "bad", skipped: "plain" };

function comparedTests(before, after) {
  const tests = new Map();
  for (const [side, run] of Object.entries({ before, after })) {
    for (const test of run?.report?.tests ?? []) tests.set(test.id, { ...tests.get(test.id), id: test.id, [side]: test });
  }
  // Tests that need attention come first: broken, still failing, gone or changed, then the rest.
  const rank = ({ before: old, after: now }) => {
    if (now?.status === "failed") return old?.status === "failed" ? 1 : 0;
    const notable = after ? old?.status !== now?.status : old.status === "failed";
    return notable ? 2 : 3;
  };
  return [...tests.values()].sort((one, other) => rank(one) - rank(other));
}

function testsView({ before, after, started }) {
  if (!before && !after) return el("p.empty", started?.check ? "The check has not run yet." : "This run has no check.");
  const cell = (test, run) =>
    el("td", test ? badge(capitalize(test.status), STATUS_TONES[test.status]) : el("span.quiet", run ? "absent" : "–"));
  const [tests, body] = [comparedTests(before, after), el("tbody")];
  const more = paged(body, tests, 200, "test", (test) => {
    const last = test.after ?? test.before;
    const why = last.status === "failed" && last.message && el("p.note", last.message);
    const [, place, name] = /^(.*::|[\w./-]*\.(?=\w+$))?(.*)$/s.exec(test.id);
    const title = el("th", { scope: "row" }, el("code.place", place), el("code", name), why);
    return el("tr", title, cell(test.before, before), cell(test.after, after));
  });
  const head = el("thead", el("tr", ["Test", "Before", "After"].map((name) => el("th", { scope: "col" }, name))));
  const whole = (name, run) =>
    run && fold(".step", [el("span.name", name), el("span.subject", checkSummary(run))], () => output(run.output), !tests.length);
  return [
    started?.check && el("p.note.command", "Check: ", el("code", started.check)),
    tests.length && [el("table.tests", head, body), more],
    whole("Output before", before),
    whole("Output after", after),
  ];
}

