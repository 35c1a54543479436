// Loaded into each Node process of a test command. It makes Jest, Vitest, Mocha and `node --test`
// report to this folder, and is also the reporter for the last of them.
const fs = require("fs");
const path = require("path");

const stem = path.join(__dirname, `${Date.now()}-${process.pid}`);
const program = process.argv[1] || "";
const has = (words, pattern) => words.some((word) => pattern.test(word));

// What the tests themselves start is not part of the suite.
const claim = () => delete process.env.SWARMLEAD_RESULTS;

function record(file, name, outcome) {
  const place = path.relative(process.cwd(), (file || ".").replace(/^file:\/\//, ""));
  fs.appendFileSync(`${stem}.jsonl`, `${JSON.stringify([place, name, outcome])}\n`);
}

function addArguments(...words) {
  claim();
  if (!has(process.argv, /^--(json$|outputFile)/)) {
    const end = process.argv.indexOf("--");
    process.argv.splice(end < 0 ? process.argv.length : end, 0, ...words);
  }
}

// Mocha takes only one reporter, so the project's stays and its events are read beside it.
function followMocha() {
  const { prototype } = require("events");
  const emit = prototype.emit;
  const outcomes = new Map([["pass", "passed"], ["fail", "failed"], ["pending", "skipped"]]);
  let runner;
  prototype.emit = function (event, test) {
    if (!runner && event === "start" && this.suite) {
      runner = this;
      claim();
    } else if (this === runner && outcomes.has(event) && test) {
      record(test.file, test.type === "hook" ? null : test.fullTitle(), outcomes.get(event));
    }
    return emit.apply(this, arguments);
  };
}

// Node reads its reporters from the command line alone, so it is started again with ours.
function restartNode() {
  claim();
  const given = [...process.execArgv, ...(process.env.NODE_OPTIONS || "").split(" ")];
  const words = [
    ...(has(given, /^--test-reporter(=|$)/) ? [] : ["--test-reporter=spec"]),
    ...(has(given, /^--test-reporter-destination/) ? [] : ["--test-reporter-destination=stdout"]),
    `--test-reporter=${require("url").pathToFileURL(__filename)}`,
    "--test-reporter-destination=stderr",
  ];
  const all = [...process.execArgv, ...words, ...process.argv.slice(1)];
  const { status } = require("child_process").spawnSync(process.execPath, all, { stdio: "inherit" });
  process.exit(status === null ? 1 : status);
}

module.exports = async function* report(events) {
  const names = [];
  for await (const { type, data } of events) {
    if (type === "test:start") {
      names.splice(data.nesting, names.length, data.name);
    } else if (type === "test:pass" || type === "test:fail") {
      const failed = type === "test:fail";
      const outcome = data.skip || data.todo ? "skipped" : failed ? "failed" : "passed";
      // A file is reported as a test when it crashes, or when it declares none.
      if (data.nesting === 0 && fs.existsSync(data.name) && /\.[cm]?[jt]s$/.test(data.name)) {
        record(data.name, failed ? null : "(file)", outcome);
      } else if (data.details.type !== "suite") {
        record(data.file, [...names.slice(0, data.nesting), data.name].join(" > "), outcome);
      }
    }
  }
};

if (process.env.SWARMLEAD_RESULTS && !process.env.NODE_TEST_CONTEXT) {
  if (process.execArgv.includes("--test")) {
    if (parseInt(process.versions.node) >= 20) restartNode();
  } else if (/\/jest(\.js)?$|\/react-scripts\/scripts\/test\.js$/.test(program)) {
    addArguments("--json", `--outputFile=${stem}.json`);
  } else if (/\/vitest(\.mjs)?$/.test(program)) {
    addArguments("--reporter=default", "--reporter=json", `--outputFile.json=${stem}.json`);
  } else if (/\/_?mocha(\.js)?$|\/mocha\/lib\/cli(\/cli(\.c?js)?)?$/.test(program)) {
    followMocha();
  }
}
