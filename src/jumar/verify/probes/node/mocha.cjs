// Follows mocha, by listening to its runner beside the user's reporter.
"use strict";

const { resolve } = require("path");
const { explain } = require("./failure.cjs");
const { dropFlags, isProgram, onRequire, safely, wrap } = require("./hooks.cjs");
const { PARTIAL, begin, claim } = require("./recorder.cjs");
const { command, selection } = require("./rerun.cjs");

let isPatched = false;
let active;

exports.watch = () => {
  if (isProgram(/\/mocha\/bin\/_?mocha(\.[cm]?js)?$/)) dropFlags("--watch", "-w");
  onRequire(/(^|\/)mocha(\.c?js|\/index\.js)?$/, (Mocha) => {
    if (!isPatched && Mocha?.prototype?.loadFiles) patch(Mocha);
  });
};

function patch(Mocha) {
  isPatched = true;
  wrap(Mocha.prototype, "loadFilesAsync", async function (load, ...args) {
    const run = runOf(this);
    try {
      return await load(...args);
    } catch (error) {
      run?.failToLoad(error);
      throw error;
    }
  });
  wrap(Mocha.prototype, "loadFiles", function (load, ...args) {
    const run = runOf(this);
    try {
      load(...args);
    } catch (error) {
      run?.failToLoad(error);
      throw error;
    }
    if (run && selection) prune(this.suite);
  });
  wrap(Mocha.prototype, "run", function (start, ...args) {
    const run = runOf(this);
    if (run && selection) prune(this.suite);
    if (run && selection && this.options.parallel) this.files = selection.files;
    if (run) {
      // The reporter is made before the first event, which some versions emit at once.
      const Reporter = this._reporter;
      const mocha = this;
      this._reporter = function (runner, options) {
        mocha._reporter = Reporter;
        const reporter = new Reporter(runner, options);
        safely(() => run.listen(runner, Mocha.reporters.Base))();
        return reporter;
      };
    }
    return start(...args);
  });
}

// Undefined for a Mocha that a test makes.
function runOf(mocha) {
  active ??= new Run(mocha);
  return active.mocha === mocha ? active : undefined;
}

class Run {
  constructor(mocha) {
    claim();
    this.mocha = mocha;
    this.write = begin("mocha", command());
    this.records = new Map();
    mocha.suite.on("pre-require", (_, file) => (this.loading = file && resolve(file)));
  }

  // One such file ends the whole run.
  failToLoad(error) {
    this.write({ key: "load", file: this.loading, status: "failed", load_error: true, ...explain(error) });
    this.write(PARTIAL);
  }

  listen(runner, Base) {
    const on = (event, listener) => runner.on(event, safely(listener));
    on("test", (test) => this.record(test, { status: "running" }));
    on("retry", (test) => this.record(test, { status: "absent" }));
    on("pass", (test) => this.record(test, { status: "passed" }));
    on("pending", (test) => this.record(test, { status: "skipped" }));
    on("fail", (runnable, error) => {
      const failure = { status: "failed", ...explain(error, diffOf(error, Base)) };
      let tests = [];
      if (runnable.type === "test") tests = [runnable];
      if (runnable.type === "hook") tests = this.affectedBy(runnable);
      for (const test of tests) this.record(test, failure);
      if (!tests.length) this.record(runnable, { ...failure, load_error: true });
      if (this.mocha.options.bail || runnable.parent?.bail?.()) this.write(PARTIAL);
    });
    on("end", () => (active = undefined));
  }

  // A hook's failure ends its suite. It counts for the tests left there, or else for the last one.
  affectedBy(hook) {
    const tests = [];
    hook.parent.eachTest?.((test) => test.isPending() || tests.push(test));
    const hasEnded = (test) => ["passed", "failed", "skipped"].includes(this.records.get(idOf(test))?.status);
    const ran = tests.filter(hasEnded);
    const last = hook.title.startsWith('"after') ? ran.slice(-1) : [];
    const passed = last.filter((test) => this.records.get(idOf(test)).status === "passed");
    return [...passed, ...tests.filter((test) => !hasEnded(test))];
  }

  record(test, fields) {
    const key = this.records.get(idOf(test))?.key ?? String(this.records.size);
    const record = { key, file: fileOf(test), name: nameOf(test), ...fields };
    this.records.set(idOf(test), record);
    this.write(record);
  }
}

// Every file is still loaded, since any of them may hold hooks for all the tests.
function prune(suite) {
  suite.tests = suite.tests.filter((test) => selection.has(fileOf(test), nameOf(test)));
  suite.suites.forEach(prune);
}

// By now the reporter has turned the two values into text.
function diffOf(error, Base) {
  const { actual, expected, showDiff, message } = error ?? {};
  const hasOwnDiff = /^\+ actual - expected| !== /m.test(message);
  const areTexts = typeof actual === "string" && typeof expected === "string";
  if (showDiff === false || hasOwnDiff || !areTexts) return "";
  return Base.generateDiff?.(actual, expected).replace(/^ {6}/gm, "");
}

// A retry is a copy of its test, and so is each event from a parallel run's workers.
const idOf = (test) => {
  const first = test.retriedTest?.() ?? test;
  return first.__mocha_id__ ?? first;
};
const fileOf = (test) => test.file && resolve(test.file);
const nameOf = (test) => (test.titlePath?.() ?? [test.fullTitle()]).join(" > ");
