// Follows node's runner from inside each test file's process. A reporter would clash with the user's own,
// and would lose what a dying process had not yet sent.
"use strict";

const EventEmitter = require("events");
const { resolve } = require("path");
const { fileURLToPath } = require("url");
const { explain } = require("./failure.cjs");
const { appendTo, begin, claim } = require("./recorder.cjs");
const { command } = require("./rerun.cjs");

const WHOLE_FILE = "file";
const options = [...process.execArgv, process.env.NODE_OPTIONS].join(" ");
const isTestFile = Boolean(process.env.NODE_TEST_CONTEXT);
const isRunner = !isTestFile && process.execArgv.includes("--test");
const runsFilesItself = isRunner && /test-isolation[= ]none/.test(options);
const script = process.argv[1];

let write;
let listening = false;
const seen = { queued: false, begun: false, ended: false, failed: false, crash: undefined };

exports.watch = () => {
  if (isRunner && !runsFilesItself) {
    // Finding no test file gives an empty report. The arguments are files, which a rerun names itself.
    process.env.JUMAR_NODE_RUN = begin("node", command({ withArguments: false })).path;
    return;
  }
  if (isTestFile || runsFilesItself) start();
  if (runsFilesItself) return catchExistingStream();
  const init = EventEmitter.init;
  EventEmitter.init = function (...args) {
    const result = init.apply(this, args);
    // Hooks, and tests that a filter leaves out, get streams of their own after the real one.
    if (!listening && isEventStream(this)) listen(this);
    return result;
  };
};

// Without isolation, node makes its stream of events before it loads this file.
function catchExistingStream() {
  const { prototype } = require("stream").Readable;
  prototype.emit = function (...args) {
    if (isEventStream(this)) {
      delete prototype.emit;
      listen(this);
    }
    return EventEmitter.prototype.emit.apply(this, args);
  };
}

function start() {
  const runner = process.env.JUMAR_NODE_RUN;
  if (runner) appendTo(runner)({ key: script, file: script }); // so that its command is known to run this file
  claim();
  write = begin("node", isTestFile ? undefined : command({ withArguments: !runsFilesItself }));
  const file = { key: WHOLE_FILE, ...(runsFilesItself ? { name: "node" } : { file: script }) };
  write({ ...file, status: "running" });
  process.on("uncaughtExceptionMonitor", (error) => {
    seen.crash ??= error;
    // Written now, since node may end without an "exit" event.
    if (!seen.begun) write({ ...file, status: "failed", load_error: true, ...explain(error) });
  });
  process.on("exit", (code) => {
    if (seen.queued && !seen.ended && (seen.begun || !seen.crash)) return; // cut short
    if (!code || seen.failed) return write({ ...file, status: "absent" });
    const failure = explain(seen.crash ?? `exited with status ${code}`);
    write({ ...file, status: "failed", load_error: !seen.begun, ...failure });
  });
}

// "dequeue" comes when a test begins. "start", then "pass" or "fail", come later, in the order of the source.
function listen(stream) {
  const unreported = [];
  const running = [];
  const reporting = [];
  let relaysOtherProcesses = false;
  listening = true;
  const on = (type, listener) =>
    stream.on(`test:${type}`, (event) => {
      try {
        if (type === "enqueue" && !relaysOtherProcesses && !runsFilesItself && standsForFile(event)) {
          relaysOtherProcesses = true;
          listening = false;
        }
        if (relaysOtherProcesses) return;
        if (!write) start();
        listener(event);
      } catch {}
    });

  on("enqueue", () => (seen.queued = true));
  on("plan", (event) => (seen.ended ||= event.nesting === 0));
  on("dequeue", (event) => {
    seen.begun = true;
    const test = (running[event.nesting] = identify(event, running[event.nesting - 1]));
    unreported.push({ event, key: test.key });
    write({ ...test, status: "running" });
  });
  on("start", (event) => {
    const index = unreported.findIndex((begun) => isSameTest(begun.event, event));
    const key = index < 0 ? undefined : unreported.splice(index, 1)[0].key;
    reporting[event.nesting] = identify(event, reporting[event.nesting - 1], key);
  });
  for (const type of ["pass", "fail"]) {
    on(type, (event) => {
      const result = outcome(type, event);
      seen.failed ||= result.status === "failed";
      write({ ...reporting[event.nesting], ...result });
    });
  }
}

let keys = 0;

function identify(event, parent, key = String(++keys)) {
  return {
    key,
    parent: parent?.key ?? WHOLE_FILE,
    name: parent ? `${parent.name} > ${event.name}` : event.name,
    file: parent?.file ?? (runsFilesItself ? fileOf(event) : script),
  };
}

function outcome(type, event) {
  const { error, type: kind } = event.details ?? {};
  const failure = type === "fail" && { status: "failed", ...explain(error?.cause ?? error) };
  if (standsForFile(event)) return failure ? { ...failure, name: "", load_error: true } : { status: "absent" };
  if (/^(test name does not match pattern|'only' option not set)$/.test(event.skip)) return { status: "absent" };
  if (isSet(event.todo) || (isSet(event.skip) && !failure)) return { status: "skipped" };
  if (event.expectFailure && !failure) return { status: "skipped" };
  if (kind === "suite" && (!failure || error?.failureType === "subtestsFailed")) return { status: "absent" };
  return failure || { status: "passed" };
}

const isEventStream = (emitter) => emitter.constructor?.name === "TestsStream";
const isSet = (mark) => mark !== undefined && mark !== false;
const isSameTest = (a, b) => a.name === b.name && a.nesting === b.nesting && a.line === b.line;
const fileOf = ({ file = "" }) => (file.startsWith("file:") ? fileURLToPath(file) : file);
const standsForFile = (event) => event.nesting === 0 && resolve(event.name ?? "") === fileOf(event);
