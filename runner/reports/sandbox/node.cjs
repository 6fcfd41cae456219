// Preloaded into each Node process of a check. It loads a runner's probe once that runner is loaded.
"use strict";
const { ChildProcess } = require("child_process");
const { existsSync } = require("fs");
const Module = require("module");

const MODULES = [
  [/\/@jest\/core\/build\/(index|jest)\.js$/, "./node-jest.cjs", "core"],
  [/\/@jest\/test-result\/build\/index\.js$/, "./node-jest.cjs", "results"],
  [/\/@jest\/reporters\/build\/index\.js$/, "./node-jest.cjs", "reporters"],
  [/\/mocha\/lib\/mocha\.c?js$/, "./node-mocha.cjs", "mocha"],
  [/\/node_modules\/ava\/lib\/api\.js$/, "./node-ava.cjs", "api"],
  [/\/node_modules\/jasmine\/lib\/jasmine\.js$/, "./node-jasmine.cjs", "serial"],
  [/\/node_modules\/jasmine\/lib\/parallel_runner\.js$/, "./node-jasmine.cjs", "parallel"],
  [/\/node_modules\/(lib)?tap\/lib\/tap\.js$/, "./node-tap.cjs", "root"],
  [/\/node_modules\/tape\/lib\/results\.js$/, "./node-tape.cjs", "results"],
];
// These runners are made of ES modules, which `Module.prototype.load` does not see.
const COMMANDS = [
  [/\/vitest(\.mjs|\/dist\/cli\.m?js)?$/, "./node-vitest.cjs"],
  [/\/(\.bin\/ava|node_modules\/ava\/entrypoints\/cli\.m?js)$/, "./node-ava.cjs"],
];

function watchModules() {
  const load = Module.prototype.load;
  Module.prototype.load = function (filename) {
    const result = load.apply(this, arguments);
    for (const [pattern, probe, name] of MODULES) {
      if (pattern.test(filename)) this.exports = require(probe)[name](this.exports);
    }
    return result;
  };
}

// Yarn puts a `node` of its own first on PATH, where it would hide the wrapper.
function watchChildren(ownRunner) {
  const wrappers = process.env.CHECK_WRAPPERS;
  const spawn = ChildProcess.prototype.spawn;
  ChildProcess.prototype.spawn = function (options) {
    const pairs = options.envPairs || [];
    const at = pairs.findIndex((pair) => /^PATH=(.*:)?[^:]*\/(yarn--|xfs-)[^:]*:/.test(pair));
    if (at >= 0) {
      const others = pairs[at].slice("PATH=".length).split(":").filter((folder) => folder !== wrappers);
      pairs[at] = `PATH=${[wrappers, ...others].join(":")}`;
    }
    ownRunner.spawning(pairs);
    return spawn.apply(this, arguments);
  };
}

const isTestFile = process.env.CHECK_NODE_RUNNER === String(process.ppid);
if (process.env.CHECK_REPORTS && (isTestFile || !process.env.CHECK_IN_TEST)) {
  if (require("worker_threads").isMainThread) {
    const ownRunner = require("./node-test.cjs").watch(isTestFile);
    if (!isTestFile) {
      watchModules();
      watchChildren(ownRunner);
      for (const [pattern, probe] of COMMANDS) if (pattern.test(process.argv[1])) require(probe).watch();
      if (/\/tap(\/|$)/.test(process.argv[1]) || existsSync("node_modules/tap")) require("./node-tap.cjs").watch();
    }
  }
}
