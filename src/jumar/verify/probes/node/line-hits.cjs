// Records which test reaches each marker that evidence/statements.py has put into the code.
"use strict";

// Taken now, since tests mock them.
const { openSync, writeSync } = require("fs");
const { workerData } = require("worker_threads");
const { stringify } = JSON;

const path = process.env.JUMAR_LINE_HITS;
const seen = new Set();
let descriptor;

// jest copies `process` for each test file, and its functions with it.
process._jumarHit = (marker, scope) => {
  try {
    const { file = "", name = "" } = currentTest(scope);
    const key = `${marker} ${file} ${name}`;
    if (seen.has(key)) return;
    seen.add(key);
    descriptor ??= openSync(path, "a");
    writeSync(descriptor, stringify([marker, file, name]) + "\n");
  } catch {}
};

// Runners that give each file a scope of its own name the file. For the others, recorder.cjs names the test.
function currentTest(scope) {
  const file =
    scope.__vitest_worker__?.filepath ??
    scope[Symbol.for("$$jest-matchers-object")]?.state?.testPath ??
    workerData?.options?.file;
  return file ? { file } : (process._jumarTest ?? {});
}
