// Turning an error into the short message and trace that the model reads in place of the log.
"use strict";

const { inspect } = require("util");

const MAX_TEXT = 1200;
const MAX_LINE = 400;
const MAX_FRAMES = 4;
const SHORT_DIFF_LINES = 12;
const CONTEXT_LINES = 2;

const isFrame = (line) => /^\s+at .*(:\d+|\)|<anonymous>)( \{)?$/.test(line);
const isOwnFrame = (line) =>
  /:\d+/.test(line) && !/[( ]node:|node_modules\/|\.yarn\//.test(line) && !line.includes(__dirname);
const isRequirer = (line) => /^- \/.*\/node_modules\//.test(line);
const isChange = (line) => /^\s*[-+]/.test(line);

/** Split a printed error into its message, and a trace that ends with the project's own frames. */
exports.describe = (printed) => {
  const lines = printed.split("\n").map(withoutColors);
  const text = condense(lines.filter((line) => line.trim() && !isFrame(line) && !isRequirer(line)));
  const frames = lines.filter((line) => isFrame(line) && isOwnFrame(line)).slice(0, MAX_FRAMES);
  return { message: text, trace: [text, ...frames].join("\n") };
};

/** The same for anything that was thrown, with the runner's diff of it. */
exports.explain = (error, diff = "") => {
  if (typeof error === "string") return exports.describe(error);
  const parts = [print(error), diff];
  if (error?.cause) parts.push(`Caused by ${print(error.cause)}`);
  return exports.describe(parts.join("\n"));
};

// In a changed line of a plain diff, escape codes are the data, and may be all that differs.
function withoutColors(line) {
  return /^[-+] /.test(line) ? line.replace(/\x1b/g, "\\e") : line.replace(/\x1b\[[\d;]*m/g, "");
}

function print(error) {
  if (typeof error?.message !== "string") return inspect(error);
  const stack = typeof error.stack === "string" ? error.stack : "";
  return stack.includes(error.message) && stack
    ? stack
    : `${error.name ?? "Error"}: ${error.message}\n${stack}`;
}

// In a long diff, the changed lines would otherwise be cut off behind the unchanged ones.
function condense(lines) {
  const firstChange = lines.findIndex(isChange);
  const keepsAll = firstChange < 0 || lines.length <= SHORT_DIFF_LINES;
  const kept = [];
  lines.forEach((line, index) => {
    const near = () =>
      lines.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1).some(isChange);
    if (keepsAll || index < Math.min(firstChange, 4) || near()) kept.push(shorten(line, MAX_LINE));
    else if (kept[kept.length - 1] !== "…") kept.push("…");
  });
  return shorten(kept.join("\n"), MAX_TEXT);
}

// The end stays too: that is where a diff has the lines of its second side.
function shorten(text, limit) {
  if (text.length <= limit) return text;
  const tail = Math.floor(limit / 3);
  return `${text.slice(0, limit - tail)} … ${text.slice(-tail)}`;
}
