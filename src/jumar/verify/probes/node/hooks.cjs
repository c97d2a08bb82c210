// Getting hold of a runner's own objects as it loads.
"use strict";

const Module = require("module");
const { realpathSync } = require("fs");
const { pathToFileURL } = require("url");

const requireHooks = [];

/** Pass what `require` gives for a matching request through `replace`, which may return a stand-in. */
exports.onRequire = (pattern, replace) => {
  if (requireHooks.push({ pattern, replace }) > 1) return;
  const load = Module._load;
  Module._load = function (request) {
    const loaded = load.apply(this, arguments);
    return requireHooks.find((hook) => hook.pattern.test(request))?.replace(loaded) ?? loaded;
  };
};

/** Call `use` with the class of this name, once an ES module under `folder` has declared it. */
exports.onClass = (folder, name, use) => {
  globalThis[Symbol.for("jumar.onClass")] = use;
  const loader = pathToFileURL(require.resolve("./loader.mjs"));
  loader.search = new URLSearchParams({ folder, name });
  Module.register?.(loader.href);
};

/** Whether this process's script, with links followed, matches. */
exports.isProgram = (pattern) => {
  try {
    return pattern.test(realpathSync(process.argv[1]));
  } catch {
    return pattern.test(process.argv[1]); // inside one of yarn's archives
  }
};

/** Take flags off the command line before the runner reads it. A check must end, so none may watch. */
exports.dropFlags = (...flags) => {
  process.argv = process.argv.filter((word) => !flags.includes(word));
};

/** Replace a method by `wrapper(original, ...args)`, where `original` is bound. */
exports.wrap = (object, method, wrapper) => {
  const original = object[method];
  if (!original) return;
  object[method] = function (...args) {
    return wrapper.call(this, original.bind(this), ...args);
  };
};

/** A listener that never throws, so that an unknown version of a runner still runs its tests. */
exports.safely =
  (listener) =>
  (...args) => {
    try {
      listener(...args);
    } catch {}
  };
