// Writing the records that execution/results.py reads.
"use strict";

// Taken now, since tests mock them.
const { openSync, writeSync } = require("fs");
const { join } = require("path");
const { stringify } = JSON;
const { now } = Date;
const { selection, usersOptions } = require("./rerun.cjs");

const folder = process.env.JUMAR_TEST_RECORDS;
let runs = 0;

/** Hide the probe from the processes that tests start, so that nested runs stay out of the results. */
exports.claim = () => {
  for (const name of ["TEST_RECORDS", "NODE_ONLY", "NODE_SCRIPTS", "NODE_RUN"])
    delete process.env[`JUMAR_${name}`];
  const rest = usersOptions(process.env.NODE_OPTIONS);
  if (rest) process.env.NODE_OPTIONS = rest;
  else delete process.env.NODE_OPTIONS;
};

/** The function that adds records to a file. It never throws. */
exports.appendTo = (path) => {
  let descriptor;
  const write = (record) => {
    // A runner calls the tests that a rerun leaves out "skipped".
    const isLeftOut = record.status === "skipped" && selection && !selection.has(record.file, record.name);
    if (process._jumarHit && record.status === "running") process._jumarTest = record;
    try {
      descriptor ??= openSync(path, "a");
      writeSync(descriptor, stringify(isLeftOut ? { ...record, status: "absent" } : record) + "\n");
    } catch {}
  };
  return Object.assign(write, { path });
};

/** Begin a run, and return the function that writes its records. */
exports.begin = (runner, command) => {
  const write = exports.appendTo(join(folder, `${now()}000000-${process.pid}-${runs++}.jsonl`));
  write({ runner, command });
  return write;
};

/** The record which says that a run stopped before it had run all its tests. */
exports.PARTIAL = { key: "partial", partial: true };
