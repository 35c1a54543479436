// Loaded into each Node process of a test command. It makes Jest, Vitest, Mocha and `node --test`
// report to this folder, and is also the reporter for the last of them. And it makes them pass
// over the files that `left-out` lists.
const fs = require("fs");
const path = require("path");
const url = require("url");

const stem = path.join(__dirname, `${Date.now()}-${process.pid}`);
const program = process.argv[1] || "";
const has = (words, pattern) => words.some((word) => pattern.test(word));
const reporter = `--test-reporter=${url.pathToFileURL(__filename)}`;
const list = path.join(__dirname, "left-out");
const leftOut = new Set(fs.existsSync(list) ? fs.readFileSync(list, "utf8").split("\0") : []);
const isLeftOut = (file) => fs.existsSync(file) && leftOut.has(fs.realpathSync(file));
const ofRunner = (name) => require("module").createRequire(require.resolve(program))(name);

// What the tests themselves start is not part of the suite.
const claim = () => delete process.env.SWARMLEAD_RESULTS;

function record(file, name, outcome) {
  const plain = /^file:/.test(file) ? url.fileURLToPath(file) : file || ".";
  const place = path.relative(process.cwd(), plain);
  fs.appendFileSync(`${stem}.jsonl`, `${JSON.stringify([place, name, outcome])}\n`);
}

function insert(words) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...words);
}

function addArguments(...words) {
  claim();
  if (!has(process.argv, /^--(json$|outputFile)/)) insert(words);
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
    reporter,
    "--test-reporter-destination=stderr",
  ];
  const all = [...process.execArgv, ...words, ...process.argv.slice(1)];
  const { status } = require("child_process").spawnSync(process.execPath, all, { stdio: "inherit" });
  process.exit(status === null ? 1 : status);
}

function attempt(change) {
  try {
    change();
  } catch {
    // A version of the runner that is built in another way runs as it is.
  }
}

function narrow(change) {
  // With fewer files, a shard would get other ones.
  const isShard = has([...process.execArgv, ...process.argv], /^--(test-)?shard/);
  if (leftOut.size && !isShard) attempt(change);
}

function allowNoTests() {
  if (!has(process.argv, /^--pass-?with-?no-?tests/i)) insert(["--passWithNoTests"]);
}

// Calls `change` with the files that Jest has found, after it has read its arguments.
function afterJestSearch(change) {
  const { prototype } = ofRunner("@jest/core").SearchSource;
  const search = prototype.getTestPaths;
  prototype.getTestPaths = async function (...given) {
    const found = await search.apply(this, given);
    change(found);
    return found;
  };
}

// Jest may run tests in its own process, as it does for one file, and they must not see our words.
function hideArguments() {
  const given = [...process.argv];
  attempt(() => afterJestSearch(() => (process.argv = given)));
}

// Jest's options for this would replace the project's own.
function narrowJest() {
  afterJestSearch((found) => (found.tests = found.tests.filter((test) => !isLeftOut(test.path))));
  allowNoTests();
}

// `--exclude` adds to the project's own list. Early versions do not have it.
function narrowVitest() {
  if (parseInt(ofRunner("vitest/package.json").version) < 2) return;
  const files = [...leftOut].filter((file) => file.startsWith(`${process.cwd()}/`));
  insert(files.map((file) => `--exclude=${file.replace(/[\\()[\]{}*?|]|[!+@](?=\()/g, "\\$&")}`));
  allowNoTests();
}

function narrowMocha() {
  // All files share one process, so a hook outside of a suite, a global or `only` acts on all.
  const shared = /^(before|after|setup|teardown|suiteSetup|suiteTeardown|global|chai\.)|\.only\b/m;
  const isNeeded = (file) => !isLeftOut(file) || shared.test(fs.readFileSync(file, "utf8"));
  const { prototype } = ofRunner(/\/lib\/cli/.test(program) ? "../mocha" : "../lib/mocha");
  // A parallel run loads no files in this process.
  for (const name of ["loadFilesAsync", "run"].filter((name) => prototype[name])) {
    const method = prototype[name];
    prototype[name] = function (...given) {
      if (process.env.SWARMLEAD_RESULTS && !this.files.every(isNeeded)) {
        this.files = this.files.filter(isNeeded);
        this.options.failZero = false;
      }
      return method.apply(this, given);
    };
  }
}

// Node has no option to leave out a file. It starts a process for each, which can be an empty one.
function narrowNode() {
  const { prototype } = require("child_process").ChildProcess;
  const spawn = prototype.spawn;
  prototype.spawn = function (options) {
    const empty = isLeftOut(options.args.at(-1)) && { file: "/bin/sh", args: ["sh", "-c", ":"] };
    return spawn.call(this, { ...options, ...empty });
  };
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
        if (failed || !isLeftOut(data.name)) record(data.name, failed ? null : "(file)", outcome);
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
    hideArguments();
    addArguments("--json", `--outputFile=${stem}.json`);
    narrow(narrowJest);
  } else if (/\/vitest(\.mjs)?$/.test(program)) {
    addArguments("--reporter=default", "--reporter=json", `--outputFile.json=${stem}.json`);
    narrow(narrowVitest);
  } else if (/\/_?mocha(\.js)?$|\/mocha\/lib\/cli(\/cli(\.c?js)?)?$/.test(program)) {
    followMocha();
    narrow(narrowMocha);
  }
} else if (process.execArgv.includes(reporter) && !process.env.NODE_TEST_CONTEXT) {
  narrow(narrowNode);
}
