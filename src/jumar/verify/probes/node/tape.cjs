// Follows tape. A test is one call of `test`, not each assertion, whose numbers and names are not stable.
"use strict";

const { fileURLToPath } = require("url");
const { inspect } = require("util");
const { describe, explain } = require("./failure.cjs");
const { onRequire, safely, wrap } = require("./hooks.cjs");
const { PARTIAL, begin, claim } = require("./recorder.cjs");
const { command, selection } = require("./rerun.cjs");

let isPatched = false;

exports.watch = () => {
  onRequire(/^\.\/lib\/results(\.js)?$/, (Results) => {
    if (!isPatched && Results?.prototype?.createStream && Results.prototype._watch) patch(Results.prototype);
  });
};

function patch(prototype) {
  isPatched = true;
  let harness;
  let write;
  let keys = 0;
  let current;

  function follow(test, file, parent) {
    const name = parent ? `${parent.name} > ${test.name}` : test.name;
    const record = { key: String(++keys), parent: parent?.key, file, name };
    let failure;
    const on = (event, listener) => test.on(event, safely(listener));
    on("prerun", () => {
      current = record;
      write({ ...record, status: "running" });
    });
    on("test", (inner) => follow(inner, file, record));
    on("result", (result) => {
      if (typeof result === "string" || result.ok || result.skip || result.todo || failure) return;
      failure = { status: "failed", ...explainAssertion(result) };
      write({ ...record, ...failure });
    });
    on("end", () =>
      write({ ...record, status: test._skip || test._todo ? "skipped" : "passed", ...failure }),
    );
  }

  wrap(prototype, "push", function (push, test) {
    if (!harness) {
      harness = this;
      claim();
      write = begin("tape", command());
      // tape does not catch what a test throws, so the rest never runs.
      process.on("uncaughtExceptionMonitor", (error) => {
        write({
          ...(current ?? { key: "load", name: "tape", load_error: true }),
          status: "failed",
          ...explain(error),
        });
        write(PARTIAL);
      });
    }
    if (this !== harness) return push(test);
    const file = callersFile();
    if (selection && !selection.files.includes(file)) return undefined;
    follow(test, file);
    return push(test);
  });
}

function explainAssertion(result) {
  const sides = ["expected", "actual"].filter((side) => side in result);
  let values = sides.map((side) => `${side}: ${inspect(result[side], { depth: 6 })}`);
  if (result.operator === "deepEqual" && values.join("").includes("\n")) {
    const { AssertionError } = require("assert");
    values = [new AssertionError({ ...result, message: undefined, operator: "deepStrictEqual" }).message];
  }
  const frames = String(result.error?.stack ?? "")
    .split("\n")
    .filter((line) => /^\s+at /.test(line));
  return describe([`${result.name} (${result.operator})`, ...values, ...frames].join("\n"));
}

function callersFile() {
  const files = [...new Error().stack.matchAll(/(?:\(|at )((?:file:|\/).*?):\d+:\d+\)?$/gm)].map(
    (match) => match[1],
  );
  const file = files.find((each) => !each.includes("/node_modules/") && !each.startsWith(__dirname)) ?? "";
  return file.startsWith("file:") ? fileURLToPath(file) : file;
}
