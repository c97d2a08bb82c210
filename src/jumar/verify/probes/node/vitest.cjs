// Follows vitest 1 to 4 through its own tree of tasks, which has outlived several reporter interfaces.
"use strict";

const { explain } = require("./failure.cjs");
const { isProgram, onClass, safely, wrap } = require("./hooks.cjs");
const { PARTIAL, begin, claim } = require("./recorder.cjs");
const { command, selection } = require("./rerun.cjs");

const STATUSES = { pass: "passed", fail: "failed", run: "running" };
// Since version 3, a test's mode becomes "skip" when a hook fails.
const meantToRun = new WeakSet();

exports.watch = () => {
  if (isProgram(/\/vitest\/(vitest\.mjs|dist\/cli\.js)$/)) onClass("/vitest/dist/", "Vitest", follow);
};

function follow({ prototype }) {
  let write;
  wrap(prototype, "start", async function (start, filters) {
    if (write || this.mode === "benchmark") return start(filters);
    claim();
    write = begin("vitest", command());
    this.config.watch = false;
    followProgress(this.state, write);
    if (selection) {
      this.config.coverage.enabled = false;
      if (selection.pattern) this.configOverride.testNamePattern = new RegExp(selection.pattern);
    }
    try {
      return await start(selection?.files ?? filters);
    } finally {
      safely(finish)(this, write);
    }
  });
}

// These records count only if the run is killed.
function followProgress(state, write) {
  const tests = (updates) => updates.map(([id]) => state.idMap.get(id)).filter((task) => task && !task.tasks);
  wrap(state, "updateTasks", (update, updates) => {
    for (const test of tests(updates)) if (test.mode === "run") meantToRun.add(test);
    update(updates);
    for (const test of tests(updates)) safely(() => write({ key: test.id, ...resultOf(test) }))();
  });
}

function finish({ state, config }, write) {
  for (const key of state.idMap.keys()) write({ key, status: "absent" });
  // Sorted, so that a file which several projects run has the same counters each time.
  const order = (file) => `${file.filepath}\0${file.projectName}`;
  const results = [...state.getFiles()].sort((a, b) => (order(a) < order(b) ? -1 : 1)).flatMap(resultsOfFile);
  const bailed = config.bail > 0 && results.filter(({ status }) => status === "failed").length >= config.bail;
  const unhandled = state.getUnhandledErrors();
  for (const error of unhandled) {
    const file = error?.VITEST_TEST_PATH;
    results.push({ file, name: "unhandled error", status: "failed", load_error: true, ...explain(error) });
  }
  results.forEach((result, index) => {
    const isUnreached = bailed && !["passed", "failed"].includes(result.status);
    if (!isUnreached) write({ key: `final ${index}`, ...result });
  });
  if (bailed) write(PARTIAL);
}

function resultsOfFile(file) {
  const results = testsIn(file, undefined);
  const errors = file.result?.errors ?? [];
  if (!errors.length || results.some(({ status }) => status === "failed")) return results;
  if (/^No test suite found/.test(errors[0].message)) return results;
  return [...results, { file: file.filepath, status: "failed", load_error: true, ...failure(errors) }];
}

// The failure of a suite's hook is the failure of each test that it was for.
function testsIn(task, hookErrors) {
  if (task.tasks) {
    const errors = task.result?.errors?.length ? task.result.errors : hookErrors;
    return task.tasks.flatMap((inner) => testsIn(inner, errors));
  }
  const result = resultOf(task);
  const wasToRun = task.mode === "run" || meantToRun.has(task);
  if (hookErrors && wasToRun && result.status !== "failed") {
    return [{ ...result, status: "failed", ...failure(hookErrors) }];
  }
  return [result];
}

function resultOf(task) {
  const titles = [];
  for (let at = task; at && !at.filepath; at = at.suite) if (at.name) titles.unshift(at.name);
  const state = task.result?.state ?? (task.mode === "run" ? "unreached" : "skip");
  let status = state === "unreached" ? "absent" : (STATUSES[state] ?? "skipped");
  if (task.fails && status === "passed") status = "skipped";
  const result = { file: task.file.filepath, name: titles.join(" > "), status };
  return status === "failed" ? { ...result, ...failure(task.result.errors ?? []) } : result;
}

const failure = ([error = "failed"]) => explain(error, error.diff);
