// The probe of node-tap. It listens to the parser of the topmost test, through which all output passes.
// A test is a subtest. Assertions are not named, since their texts repeat and hold values.
"use strict";
const { Records } = require("./node-records.cjs");

const IS_COMMAND = /\/(\.bin\/tap|tap\/bin\/run\.js|tap\/dist\/esm\/run\.mjs)$/;
const ROOT = Symbol.for("TAP private constructor");

function textOf({ name, tapError, diag }) {
  const { diff, stack, exitCode, signal } = diag || {};
  const ending = (exitCode || signal) && `It ended with ${exitCode || signal}.`;
  return [name, tapError, diff, stack, ending].filter(Boolean).join("\n");
}

// What one level of the output holds. An assertion that follows a subtest is that subtest's summary.
function gather(parser, heard = () => {}) {
  const level = { own: [], inner: [], parser };
  let child = null;
  parser.on("child", (inner) => (child = gather(inner)));
  parser.on("assert", (result) => {
    if (child || result.skip || result.todo) level.inner.push({ result, level: child });
    else level.own.push(result);
    heard(result, child);
    child = null;
  });
  return level;
}

// Why it fails, apart from its subtests.
function failures(result, level) {
  const { own = [], inner = [], parser } = level || {};
  const ofThePlan = (parser?.failures || []).filter((one) => one.tapError);
  const found = [...new Set([...own.filter((one) => !one.ok), ...ofThePlan])];
  const isExplained = found.length || inner.some(({ result }) => !result.ok && !result.skip && !result.todo);
  return (result.ok || isExplained ? found : [result]).map(textOf).join("\n");
}

function record(records, file, titles, result, level) {
  const { own = [], inner = [] } = level || {};
  const idle = result.skip || result.todo;
  const output = idle ? "" : failures(result, level);
  if (titles.length) {
    const isEmpty = !own.length && inner.length > 0 && inner.every((one) => !one.level);
    records.test(file, titles, output ? "failed" : idle || isEmpty ? "skipped" : "passed", output);
  } else if (output) records.broken(file, [], output);
  else if (idle || own.length) records.test(file, [], idle ? "skipped" : "passed");
  for (const one of inner) record(records, file, [...titles, one.result.name], one.result, one.level);
}

function listen(root) {
  const main = process.argv[1] || ".";
  const isCommand = IS_COMMAND.test(main);
  let records = null;
  let before;
  // The command copies its environment for the test files before it prints anything.
  process.env.CHECK_IN_TEST = "1";
  const begin = () => (records = records || new Records("tap"));
  const top = gather(root.parser, (result, level) => {
    begin();
    if (isCommand) record(records, result.name, [], result, level);
  });

  root.prependListener("complete", (results) => {
    if (!records) return;
    if (!isCommand) record(records, main, [], { ok: results.ok, name: "It failed outside its tests." }, top);
    if (!results.bailout) records.end();
    before = process.exitCode;
    // A missed coverage threshold sets the status too, so only what tap sets for this event is undone.
    if (records.forgiven) process.nextTick(() => (process.exitCode = before));
  });
  // Before version 18, tap sets the status only at the end.
  for (const event of ["beforeExit", "exit"]) {
    process.prependListener(event, () => records?.forgiven && (root.results.ok = true));
  }
}

exports.root = (root) => {
  if (!process.env.CHECK_IN_TEST && root.parser) listen(root);
  return root;
};

// From version 18 on, tap may be loaded as ES modules. It keeps its topmost test in this global.
exports.watch = () => {
  Object.defineProperty(globalThis, ROOT, {
    configurable: true,
    set(root) {
      Object.defineProperty(globalThis, ROOT, { value: exports.root(root), writable: true });
    },
  });
};
