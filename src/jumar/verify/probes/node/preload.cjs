// Loaded into every node process of the check. Each runner's file waits for its runner to start.
"use strict";

const RUNNERS = ["jest", "vitest", "mocha", "ava", "tape"];

if (process.env.JUMAR_TEST_RECORDS && require("worker_threads").isMainThread) {
  if (process.env.JUMAR_NODE_PROBE) {
    // The shims take themselves off PATH, but the scripts that npm runs need them again.
    const path = require("path");
    process.env.PATH = path.join(__dirname, "..", "bin") + path.delimiter + process.env.PATH;
  }
  require("./node-runner.cjs").watch();
  if (!process.env.NODE_TEST_CONTEXT) for (const runner of RUNNERS) require(`./${runner}.cjs`).watch();
}
