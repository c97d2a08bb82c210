// Running some tests again: noting how the runner was started, and reading which tests are wanted.
"use strict";

const { delimiter, join } = require("path");

const USUAL_VARIABLES =
  /^((NODE|BABEL)_ENV|NODE_(OPTIONS|PATH)|TZ|(FORCE|NO)_COLOR|TSX?_\w+|INIT_CWD|npm_(lifecycle_event|package_(name|version)))$/;
const SECRET = /token|secret|passw|credential|auth|key|:\/\/[^/\s]*@/i;
// What shells, package managers and coverage tools set for themselves.
const TOOLS_VARIABLES =
  /^((p?npm|yarn|berry|bun|corepack|nyc|sw|spawn_wrap|turbo|nx|lerna|jumar)_|make|node(_v8_coverage|_preload.*|_run_.*)?$|(_|oldpwd|mflags|color|editor|project_cwd|babel_disable_cache)$)/i;
const STARTS_SERVER = /start-server-and-test|\b(start-test|server-test|wait-on|emulators:exec)\b| & /;

// Without a variable of the full run, a rerun could fail, and a sound test would be called flaky.
const missing = (process.env.JUMAR_NODE_NEEDS ?? "").split(" ").filter((name) => name && !(name in process.env));
delete process.env.JUMAR_NODE_NEEDS;
if (missing.length) {
  console.error(`These tests cannot be run alone, since the check sets ${missing.join(", ")}.`);
  process.exit(1);
}

// Each process hands on the scripts that led to it, since they tell which variables were set on purpose.
const scripts = [process.env.JUMAR_NODE_SCRIPTS, process.env.npm_lifecycle_script].filter(Boolean);
process.env.JUMAR_NODE_SCRIPTS = [...new Set(scripts.join("\n").split("\n"))].join("\n");

// Taken now, before a runner or its configuration changes them.
const env = { ...process.env };
const args = process.argv.slice(1).filter((word) => !word.includes("node-spawn-wrap-")); // of nyc before 15
const options = [process.execPath, ...process.execArgv];
const folder = workingFolder();

/** NODE_OPTIONS without the probe. */
exports.usersOptions = (all = "") => {
  const preload = join(__dirname, "preload.cjs").replace(/["\\]/g, "\\$&");
  // nyc writes the variable anew, with quotes only where they are needed.
  return all.replace(`--require "${preload}"`, "").replace(`--require ${preload}`, "").trim();
};

/** How to start this runner again. Undefined if that takes a server, or a value which should not be stored. */
exports.command = ({ withArguments = true } = {}) => {
  const script = env.JUMAR_NODE_SCRIPTS.replace(/["'\\]/g, "");
  const argv = withArguments ? [...options, ...args] : options;
  if (STARTS_SERVER.test(script)) return undefined;
  const variables = {};
  for (const [name, value] of Object.entries(env)) {
    const isAssigned = /^\w+$/.test(name) && name !== "PATH" && new RegExp(`(^|[\\s;&(])${name}=`).test(script);
    if (USUAL_VARIABLES.test(name)) variables[name] = value;
    else if (isAssigned && !script.includes(`${name}=${value}`)) return undefined;
    else if (isAssigned) variables[name] = value;
  }
  const words = [...argv.filter((word) => word.startsWith("-")), ...Object.keys(variables)];
  if (words.some((word) => SECRET.test(word))) return undefined;
  variables.NODE_OPTIONS = [exports.usersOptions(env.NODE_OPTIONS), ...requiredByNyc()].join(" ").trim();
  const others = Object.keys(env).filter((name) => /^\w+$/.test(name) && !TOOLS_VARIABLES.test(name));
  variables.JUMAR_NODE_NEEDS = others.join(" ");
  const programs = (env.PATH ?? "").split(delimiter).filter((entry) => entry.endsWith("node_modules/.bin"));
  variables.PATH = [...new Set(programs)].join(delimiter);
  return { folder, argv, env: variables };
};

// A rerun leaves nyc out, but needs the compilers that nyc loads.
function requiredByNyc() {
  try {
    const { require: names = [], cwd } = JSON.parse(env.NYC_CONFIG);
    return [names].flat().map((name) => `--require ${JSON.stringify(require.resolve(name, { paths: [cwd] }))}`);
  } catch {
    return [];
  }
}

function workingFolder() {
  try {
    return process.cwd();
  } catch {
    return ""; // it was deleted
  }
}

/** The tests that a rerun wants. A file with no names is wanted whole. */
class Selection {
  constructor(namesByFile) {
    this.namesByFile = namesByFile;
    this.files = Object.keys(namesByFile);
    const lists = Object.values(namesByFile);
    this.names = lists.every((names) => names.length) ? lists.flat() : undefined;
  }

  has(file, name) {
    const names = this.namesByFile[file];
    return Boolean(names) && (!names.length || names.includes(name));
  }

  /** For runners that match a test's titles joined by spaces. It may match other tests too. */
  get pattern() {
    const escape = (name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/ > /g, " (?:> )?");
    return this.names && `(?:${this.names.map((name) => escape(name.trim())).join("|")})\\s*$`;
  }
}

exports.selection = env.JUMAR_NODE_ONLY ? new Selection(JSON.parse(env.JUMAR_NODE_ONLY)) : undefined;
