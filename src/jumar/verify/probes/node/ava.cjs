// Follows ava, by listening to the events that its reporters get.
"use strict";

const { describe } = require("./failure.cjs");
const { dropFlags, isProgram, onClass, onRequire, safely, wrap } = require("./hooks.cjs");
const { PARTIAL, begin, claim } = require("./recorder.cjs");
const { command, selection } = require("./rerun.cjs");

let isPatched = false;

exports.watch = () => {
  if (!isProgram(/\/ava\/(entrypoints\/)?cli\.m?js$/)) return;
  dropFlags("--watch", "-w");
  if (isProgram(/\/ava\/cli\.js$/)) return onRequire(/^\.\/api$/, follow); // before version 4
  onClass("/ava/lib/api.js", "Api", follow);
};

function follow({ prototype }) {
  if (!prototype?.run || isPatched) return;
  isPatched = true;
  wrap(prototype, "run", function (run, wanted) {
    claim();
    const listener = listenerFor(begin("ava", command()), this.options);
    on(this, "run", (plan) => on(plan.status, "stateChange", listener));
    if (!selection) return run(wanted);
    // To ava, a pattern that starts with "!" names the tests to leave out.
    if (selection.names) this.options.match = selection.names.map((name) => name.replace(/^!|[\\\s]+/g, "*"));
    return run({ ...wanted, files: selection.files });
  });
}

function on(emitter, name, listener) {
  // Since version 8, an event comes wrapped with its name.
  emitter.on(
    name,
    safely((event) => listener(event.name === name ? event.data : event)),
  );
}

function listenerFor(write, { failFast }) {
  const waiting = new Map();
  const declared = new Set();
  const failed = new Set();
  const hookFailures = new Map();

  // Tests are written as they are declared, so that their order is that of the source.
  function record(file, name, fields) {
    const key = `${file}\0${name}`;
    if (fields.status === "running") waiting.set(key, { file, name });
    else waiting.delete(key);
    if (fields.status === "failed") failed.add(file);
    write({ key, file, name, ...fields });
  }

  // An error outside any test counts for the tests that it kept from ending, or else for the file.
  function failFile(file, failure) {
    const tests = [...waiting.values()].filter((test) => test.file === file);
    for (const { name } of tests) record(file, name, { status: "failed", ...failure });
    if (!failed.has(file)) record(file, "", { status: "failed", load_error: true, ...failure });
  }

  return ({ type, testFile: file, title, ...event }) => {
    if (type === "selected-test") {
      declared.add(file);
      record(file, title, { status: event.skip || event.todo ? "skipped" : "running" });
    } else if (type === "test-passed") {
      record(file, title, { status: event.knownFailing ? "skipped" : "passed" });
    } else if (type === "test-failed") {
      record(file, title, { status: "failed", ...explain(event.err) });
    } else if (type === "hook-failed") {
      hookFailures.set(file, hookFailures.get(file) ?? explain(event.err, title));
    } else if (["uncaught-exception", "unhandled-rejection", "internal-error"].includes(type)) {
      failFile(file, explain(event.err));
    } else if (["worker-finished", "worker-failed"].includes(type) && hookFailures.has(file)) {
      failFile(file, hookFailures.get(file));
    } else if (type === "worker-failed" && !declared.has(file)) {
      failFile(file, event.err ? explain(event.err) : describe("exited before it declared a test"));
    } else if (["worker-finished", "end"].includes(type) && failFast && failed.size) {
      for (const test of [...waiting.values()]) record(test.file, test.name, { status: "absent" });
      write(PARTIAL);
    }
  };
}

function explain(error, hook = "") {
  const details = (error.formattedDetails ?? error.values ?? []).flatMap(({ label, formatted }) => [
    label,
    formatted,
  ]);
  const stack = String(error.stack ?? "");
  const isAssertion = error.type === "ava" || error.avaAssertionError;
  const frames = stack.split("\n").filter((line) => /^\s+at |:\d+:\d+\)?$/.test(line));
  // An assertion's stack starts with no message, and a syntax error's with the place of the mistake.
  const text = isAssertion || !stack.includes(error.message) ? [error.message, ...frames] : [stack];
  return describe(
    [hook, error.formattedError ?? error.formatted, ...text, ...details].filter(Boolean).join("\n"),
  );
}
