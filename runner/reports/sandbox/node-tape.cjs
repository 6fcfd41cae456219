// The probe of tape. Its output does not tell a test from a comment, so this listens to the tests.
"use strict";
const { fileURLToPath } = require("url");
const { Records, errorText } = require("./node-records.cjs");

// The file whose top level is running, also where a helper declares the test for it.
function declaringFile() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, frames) => frames, stackTraceLimit: 30 });
  const files = new Error().stack.map((frame) => frame.getFileName()).filter(Boolean);
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const loader = files.findIndex((file) => /^(node:|internal\/)/.test(file));
  const callers = files.slice(0, loader < 0 ? undefined : loader);
  const file = callers.filter((one) => one !== __filename && !one.includes("/node_modules/")).pop() || ".";
  return file.startsWith("file:") ? fileURLToPath(file) : file;
}

function textOf({ name, operator, expected, actual, error }) {
  const { inspect } = require("util");
  const values = operator === "fail" ? "" : `: expected ${inspect(expected)}, got ${inspect(actual)}`;
  return `${name}${values}\n${error ? errorText(error) : ""}`;
}

// Returns what to call for each topmost test.
function listen(results) {
  const records = new Records("tape");
  const tests = [];

  function follow(test, file, around) {
    const own = { file, titles: [...around, test.name], test, started: false, assertions: [] };
    tests.push(own);
    test.once("prerun", () => (own.started = true));
    test.on("result", (result) => typeof result === "string" || own.assertions.push(result));
    test.on("test", (inner) => follow(inner, file, own.titles));
  }

  // An assertion can fail after its test has ended, so nothing is written before the process ends.
  function write() {
    for (const { file, titles, test, started, assertions } of tests.splice(0)) {
      const counted = assertions.filter((one) => !one.skip && !one.todo);
      const failures = counted.filter((one) => !one.ok).map(textOf);
      const idle = !started || test._skip || test._todo || (assertions.length > 0 && !counted.length);
      if (failures.length || (!idle && !test.ended)) records.test(file, titles, "failed", failures.join("\n"));
      else records.test(file, titles, idle ? "skipped" : "passed");
    }
  }

  const { close } = results;
  results.close = function () {
    write();
    records.end();
    const { exit } = process;
    if (records.forgiven) process.exit = (status) => exit.call(process, status === 1 ? 0 : status);
    return close.apply(this, arguments);
  };
  process.on("exit", write);
  return (test) => follow(test, declaringFile(), []);
}

exports.results = (Results) => {
  const { push } = Results.prototype;
  const followers = new WeakMap();
  Results.prototype.push = function (test) {
    if (!process.env.CHECK_IN_TEST) followers.set(this, listen(this));
    followers.get(this)?.(test);
    return push.apply(this, arguments);
  };
  return Results;
};
