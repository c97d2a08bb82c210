// Follows jest, by adding a reporter to whichever ones its configuration ends up with.
"use strict";

const { describe } = require("./failure.cjs");
const { onRequire } = require("./hooks.cjs");
const { PARTIAL, begin, claim } = require("./recorder.cjs");
const { command, selection } = require("./rerun.cjs");

const STATUSES = { passed: "passed", failed: "failed" };
let write = () => {};

class Reporter {
  #files = new Map();

  static watch() {
    onRequire(/^jest-config$/, (loaded) => {
      if (!loaded.readConfigs) return loaded;
      return Object.create(loaded, {
        readConfigs: { value: withReporter(loaded.readConfigs), enumerable: true },
      });
    });
  }

  onTestFileStart(test) {
    write({ ...this.#file(test).record, status: "running" });
  }

  onTestCaseStart(test, testCase) {
    const file = this.#file(test);
    const name = nameOf(testCase);
    // A retry begins again without a result in between.
    if (!file.cases.some((known) => known.name === name && known.status === "running")) {
      write(addCase(file, { name, status: "running" }));
    }
  }

  onTestCaseResult(test, testCase) {
    const file = this.#file(test);
    const result = resultOf(testCase);
    const begun = file.cases.find((known) => known.name === result.name && known.status === "running");
    write(begun ? Object.assign(begun, result) : addCase(file, result));
  }

  // The file's result is the last word: it has the skipped tests too, and the failures of late hooks.
  onTestFileResult(test, { testResults, testExecError, failureMessage }) {
    const file = this.#file(test);
    file.hasEnded = true;
    const died = file.cases.some((known) => known.status === "running") && !testResults.length;
    if (testResults.length) for (const { key } of file.cases) write({ key, status: "absent" });
    for (const testCase of testResults) write(addCase(file, resultOf(testCase)));

    const text = String(failureMessage || testExecError?.message);
    if (!testExecError || died || text.includes("must contain at least one test")) {
      write({ ...file.record, status: "absent" });
    } else {
      const { trace } = describe(text);
      const message = /^\s*(\w*Error: .*)/m.exec(text)?.[1] ?? (testExecError.message || trace);
      write({ ...file.record, status: "failed", load_error: !file.cases.length, message, trace });
    }
  }

  // With --bail, jest calls this at the failure, and exits.
  onRunComplete(_, { testResults, numTotalTestSuites }) {
    if (testResults.length >= numTotalTestSuites) return;
    for (const { record, cases, hasEnded } of this.#files.values()) {
      const unfinished = cases.filter(({ status }) => status === "running");
      if (!hasEnded) for (const { key } of [record, ...unfinished]) write({ key, status: "absent" });
    }
    write(PARTIAL);
  }

  #file({ path, context }) {
    const key = `${context.config.id ?? context.config.name}:${path}`;
    if (!this.#files.has(key)) this.#files.set(key, { record: { key, file: path }, cases: [] });
    return this.#files.get(key);
  }
}

function withReporter(readConfigs) {
  return async (argv, ...rest) => {
    if (argv.listTests || argv.showConfig || argv.clearCache) return readConfigs(argv, ...rest);
    claim();
    write = begin("jest", command());
    Object.assign(argv, { watch: false, watchAll: false }); // jest looks here too, before it sets its exit code
    const configs = await readConfigs(argv, ...rest);
    const reporters = [...(configs.globalConfig.reporters ?? [["default", {}]]), [__filename, {}]];
    const globalConfig = { ...configs.globalConfig, reporters };
    if (selection) narrow(globalConfig);
    return { ...configs, globalConfig: Object.freeze(globalConfig) };
  };
}

function narrow(config) {
  const filters = { onlyChanged: false, onlyFailures: false, findRelatedTests: false, shard: undefined };
  Object.assign(config, filters, {
    runTestsByPath: true,
    nonFlagArgs: selection.files,
    collectCoverage: false,
  });
  config.testNamePattern = selection.pattern ?? config.testNamePattern;
}

function addCase({ record, cases }, fields) {
  cases.push({ key: `${record.key}:${cases.length}`, parent: record.key, file: record.file, ...fields });
  return cases[cases.length - 1];
}

function resultOf(testCase) {
  const status = testCase.failing && testCase.status === "passed" ? "skipped" : STATUSES[testCase.status];
  const failure = describe((testCase.failureMessages ?? []).join("\n"));
  return { name: nameOf(testCase), status: status ?? "skipped", ...failure };
}

const nameOf = ({ ancestorTitles, title }) => [...ancestorTitles, title].join(" > ");

module.exports = Reporter;
