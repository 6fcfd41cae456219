// Jasmine's probe. It adds a reporter after the helpers have run, since they often clear the reporters.
"use strict";
const { Records, errorText, keepGoing } = require("./node-records.cjs");

// `files` has the file of each topmost suite and spec. In parallel mode, the events name it.
function reporter(records, files) {
  const stacks = {};
  // In parallel mode, an id starts with the number of its worker.
  const open = ({ id }) => (stacks[parseInt(id)] = stacks[parseInt(id)] || []);
  const specs = [];
  const errors = (result) => (result.failedExpectations || []).map(errorText).join("\n");
  const placed = (result) => {
    const parent = open(result).slice(-1)[0];
    const file = parent?.file || files.get(result.id) || result.filename || ".";
    return { file, titles: [...(parent?.titles || []), result.description] };
  };
  return {
    reporterCapabilities: { parallel: true },
    suiteStarted(result) {
      open(result).push(placed(result));
    },
    suiteDone(result) {
      const { file, titles } = open(result).pop();
      if (errors(result)) records.broken(file, titles, errors(result));
    },
    specDone(result) {
      specs.push({ ...placed(result), id: result.id, status: result.status, output: errors(result) });
    },
    jasmineDone(result) {
      // Specs run in a random order, and those with one name must get the same numbers each time.
      specs.sort((one, other) => one.id.localeCompare(other.id, "en", { numeric: true }));
      for (const { file, titles, status, output } of specs) {
        records.test(file, titles, status === "passed" || status === "failed" ? status : "skipped", output);
      }
      if (errors(result)) records.fault(`jasmine met an error outside its tests: ${errors(result)}`);
      records.end();
    },
  };
}

function probed(Runner, prepare) {
  const { execute } = Runner.prototype;
  Runner.prototype.execute = function () {
    if (!process.env.CHECK_IN_TEST) {
      const records = new Records("jasmine");
      const { exit } = this;
      this.exit = (status) => exit(records.forgiven ? 0 : status);
      prepare(this, records);
    }
    return execute.apply(this, arguments);
  };
  return Runner;
}

exports.serial = (Jasmine) => {
  const { loadSpecs } = Jasmine.prototype;
  // An older Jasmine does not wait for its files to load.
  if (loadSpecs?.constructor.name !== "AsyncFunction") return Jasmine;
  return probed(Jasmine, (runner, records) => {
    runner.loadSpecs = async () => {
      const { specFiles, env } = runner;
      const files = new Map();
      for (const file of specFiles) {
        runner.specFiles = [file];
        await loadSpecs.call(runner).catch((error) => {
          records.broken(file, [], errorText(error));
          if (!keepGoing) throw error;
          console.error(`${file} cannot be loaded.\n${errorText(error)}`);
        });
        for (const { id } of env.topSuite().children) if (!files.has(id)) files.set(id, file);
      }
      runner.specFiles = specFiles;
      if (keepGoing) env.configure({ stopOnSpecFailure: false });
      env.addReporter(reporter(records, files));
    };
  });
};

exports.parallel = (ParallelRunner) =>
  probed(ParallelRunner, (runner, records) => {
    if (keepGoing && runner.envConfig_) runner.envConfig_.stopOnSpecFailure = false;
    runner.addReporter(reporter(records, new Map()));
  });
