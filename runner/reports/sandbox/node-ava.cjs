// AVA's probe. It listens in the process that starts the workers, so the project's reporter stays.
"use strict";
const { realpathSync } = require("fs");
const { pathToFileURL } = require("url");
const { Records, errorText, keepGoing } = require("./node-records.cjs");

const BREAKS_A_FILE = /^(uncaught-exception|unhandled-rejection|worker-failed|process-exit|missing-ava-import)$/;

function textOf({ type, err }) {
  if (!err) return `AVA reported ${type}.`;
  const details = (err.formattedDetails || err.values || []).map((one) => `${one.label}\n${one.formatted}`);
  return [...details, err.formattedError || errorText(err)].join("\n");
}

// Returns what to call once the run is over.
function listen(status, records, failsFast) {
  const { emitStateChange, suggestExitCode } = status;
  const open = new Map();
  const broken = new Set();
  let timedOut = false;

  function heard(event) {
    const { type, testFile, title } = event;
    const key = `${testFile}\0${title}`;
    const done = (outcome, output) => open.delete(key) && records.test(testFile, [title], outcome, output);
    if (type === "declared-test" || type === "selected-test") {
      open.set(key, event);
      if (event.skip || event.todo) done("skipped");
    } else if (type === "test-passed") done(event.knownFailing ? "skipped" : "passed");
    else if (type === "test-failed") done("failed", textOf(event));
    else if (type === "timeout") timedOut = true;
    else if (type === "hook-failed" || BREAKS_A_FILE.test(type)) {
      // A hook's title names the test that it ran for.
      const hook = type === "hook-failed" ? [title.replace(/ for .*/s, "")] : [];
      if (!broken.has(testFile)) records.broken(testFile, [], textOf(event), hook);
      broken.add(testFile);
    } else if (type === "internal-error" || type === "shared-worker-error") {
      records.fault(`ava met an error outside its tests: ${textOf(event)}`);
    }
  }

  status.emitStateChange = function (event) {
    heard(event);
    return emitStateChange.call(this, event);
  };
  status.suggestExitCode = function (circumstances) {
    return records.forgiven ? 0 : suggestExitCode.call(this, circumstances);
  };
  return () => {
    // AVA says nothing more of the tests that `.only`, a pattern or a failure kept from running.
    const isCutShort = failsFast && records.failed;
    let lost = false;
    for (const { type, testFile, title } of open.values()) {
      if (type === "selected-test" && !broken.has(testFile) && !isCutShort) {
        records.test(testFile, [title], "failed", timedOut ? "It timed out." : "It did not end.");
        lost = true;
      } else records.test(testFile, [title], "skipped");
    }
    if (timedOut && !lost) records.fault("ava timed out outside its tests.");
    records.end();
  };
}

exports.api = (Api) => {
  const { run } = Api.prototype;
  Api.prototype.run = async function () {
    if (process.env.CHECK_IN_TEST) return run.apply(this, arguments);
    const records = new Records("ava");
    if (keepGoing) this.options.failFast = false;
    let finish;
    this.on("run", (plan) => {
      // From AVA 8 on, an event's value is in `data`.
      finish = listen((plan.data || plan).status, records, this.options.failFast);
    });
    const status = await run.apply(this, arguments);
    if (finish) finish();
    return status;
  };
  return Api;
};

// From AVA 4 on it is made of ES modules. This one is loaded before the command that needs it can run.
exports.watch = () => {
  const command = realpathSync(process.argv[1]);
  if (!/\/entrypoints\/cli\.m?js$/.test(command)) return;
  const api = new URL("../lib/api.js", pathToFileURL(command));
  process.nextTick(() => import(api.href).then((loaded) => exports.api(loaded.default)));
};
