// Running some tests again: noting how the runner was started, and reading which tests are wanted.
"use strict";

const { readFileSync } = require("fs");
const { delimiter, join } = require("path");

const KEPT_VARIABLES =
  /^(NODE_(ENV|OPTIONS|PATH)|TZ|FORCE_COLOR|TSX?_\w+|INIT_CWD|npm_(lifecycle_event|package_(name|version)))$/;
const SECRET_NAME = /token|secret|passw|credential|auth|key/i;
const URL_WITH_LOGIN = /:\/\/[^/\s]*@/;
// What shells, package managers and coverage tools set for themselves.
const TOOLS_VARIABLES = [
  /^_*(p?npm|yarn|berry|bun|corepack|nyc|sw|spawn_wrap|turbo|nx|lerna|jumar|node_preload|node_run)_/i,
  /^(_|OLDPWD|MAKE\w*|MFLAGS|COLOR|EDITOR|NODE|NODE_V8_COVERAGE|PROJECT_CWD|BABEL_DISABLE_CACHE)$/,
];
const STARTS_SERVER = /start-server-and-test|\b(start-test|server-test|wait-on|emulators:exec)\b| & /;

// Without a variable of the full run, a rerun could fail, and a sound test would be called flaky.
const missing = (process.env.JUMAR_NODE_NEEDS ?? "")
  .split(" ")
  .filter((name) => name && !(name in process.env));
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
  const script = `${env.JUMAR_NODE_SCRIPTS}\n${runningScript()}`.replace(/["'\\]/g, "");
  const argv = withArguments ? [...options, ...args] : options;
  if (STARTS_SERVER.test(script)) return undefined;
  const variables = {};
  for (const [name, value] of Object.entries(env)) {
    const isAssigned =
      /^\w+$/.test(name) && name !== "PATH" && new RegExp(`(^|[\\s;&(])${name}=`).test(script);
    if (KEPT_VARIABLES.test(name)) variables[name] = value;
    else if (isAssigned && !script.includes(`${name}=${value}`)) return undefined;
    else if (isAssigned) variables[name] = value;
  }
  const flags = argv.filter((word) => word.startsWith("-")).map((word) => word.split("=")[0]);
  if ([...flags, ...Object.keys(variables)].some((name) => SECRET_NAME.test(name))) return undefined;
  if ([...argv, ...Object.values(variables)].some((value) => URL_WITH_LOGIN.test(value))) return undefined;
  variables.NODE_OPTIONS = [exports.usersOptions(env.NODE_OPTIONS), ...requiredByNyc()].join(" ").trim();
  const isNeeded = (name) => /^\w+$/.test(name) && !TOOLS_VARIABLES.some((pattern) => pattern.test(name));
  variables.JUMAR_NODE_NEEDS = Object.keys(env).filter(isNeeded).join(" ");
  const programs = (env.PATH ?? "").split(delimiter).filter((entry) => entry.endsWith("node_modules/.bin"));
  variables.PATH = [...new Set(programs)].join(delimiter);
  return { folder, argv, env: variables };
};

// yarn 2 and bun give only its name.
function runningScript() {
  try {
    const { scripts } = JSON.parse(readFileSync(env.npm_package_json ?? join(folder, "package.json"), "utf8"));
    return scripts[env.npm_lifecycle_event] ?? "";
  } catch {
    return "";
  }
}

// A rerun leaves nyc out, but needs the compilers that nyc loads.
function requiredByNyc() {
  try {
    const { require: names = [], cwd } = JSON.parse(env.NYC_CONFIG);
    return [names]
      .flat()
      .map((name) => `--require ${JSON.stringify(require.resolve(name, { paths: [cwd] }))}`);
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
