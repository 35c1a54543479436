"""Loaded into each Python of a test command, so that unittest reports to this folder.

unittest has no machine-readable output of its own. This runs in the project's Python, which may
be an old one, and imports next to nothing until unittest is used. It also makes unittest and pytest
pass over the files that `left-out` lists.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(__file__)
_LEFT_OUT: "set[str]" = set()


def _name(test: "Any") -> "tuple[str, str | None]":
    """Return a test's file and name. What fails outside of any test has no name."""
    test = getattr(test, "test_case", test)
    module = type(test).__module__
    if module == "unittest.loader":
        return test._testMethodName.replace(".", "/") + ".py", None
    if module == "unittest.suite":
        # Its id is like "setUpClass (tests.test_a.Class)".
        owner = test.id().partition("(")[2].rstrip(")")
        module = owner if owner in sys.modules else owner.rpartition(".")[0]
    file = os.path.relpath(getattr(sys.modules.get(module), "__file__", None) or module)
    is_test = hasattr(test, "_testMethodName")
    return file, test.id().replace(module + ".", "", 1) if is_test else None


def _write(result: "Any", started: "list[Any]") -> None:
    import json
    import time

    outcomes = dict.fromkeys(map(_name, started), "passed")
    skipped = (test for test, _ in [*result.skipped, *result.expectedFailures])
    outcomes.update({_name(test): "skipped" for test in skipped if not hasattr(test, "test_case")})
    failed = [*(test for test, _ in result.failures + result.errors), *result.unexpectedSuccesses]
    outcomes.update(dict.fromkeys(map(_name, failed), "failed"))
    with open(f"{_HERE}/{int(time.time() * 1000)}-{os.getpid()}.jsonl", "a") as file:
        file.writelines(json.dumps([*name, outcome]) + "\n" for name, outcome in outcomes.items())


def _follow(runner: "Any") -> None:
    run = runner.run

    def recording(self: "Any", suite: "Any") -> "Any":
        # What the tests themselves run is not part of the suite.
        if "PYTEST_CURRENT_TEST" in os.environ or not os.environ.pop("SWARMLEAD_RESULTS", None):
            return run(self, suite)
        result, folder = self._makeResult(), os.getcwd()
        started: list[Any] = []
        start_test = result.startTest

        def note(test: "Any") -> None:
            started.append(test)
            start_test(test)

        result.startTest, self._makeResult = note, lambda: result
        try:
            return run(self, suite)
        finally:
            os.environ["SWARMLEAD_RESULTS"] = _HERE
            os.chdir(folder)
            _write(result, started)

    runner.run = recording


def _left_out() -> "set[str]":
    # What the tests themselves run stays whole.
    if "PYTEST_CURRENT_TEST" in os.environ or "SWARMLEAD_RESULTS" not in os.environ:
        return set()
    if not _LEFT_OUT and os.path.exists(f"{_HERE}/left-out"):
        with open(f"{_HERE}/left-out", "rb") as file:
            _LEFT_OUT.update(map(os.fsdecode, file.read().split(b"\0")))
    return _LEFT_OUT


def _narrow_unittest(loader: "Any") -> None:
    matches, load = loader._match_path, loader.loadTestsFromName

    def is_left_out(path: str) -> bool:
        found = os.path.realpath(path) in _left_out()
        if found:
            # Since Python 3.12 a run without tests fails, and so would end the recipe.
            vars(sys.modules["unittest.main"])["_NO_TESTS_EXITCODE"] = 0
        return found

    def match_path(self: "Any", name: str, path: str, pattern: str) -> bool:
        return matches(self, name, path, pattern) and not is_left_out(path)

    def load_named(self: "Any", name: str, module: "Any" = None) -> "Any":
        if module is None and is_left_out(name.replace(".", "/") + ".py"):
            return self.suiteClass()
        return load(self, name, module)

    loader._match_path, loader.loadTestsFromName = match_path, load_named


class _PytestPlugin:
    """Unlike `--ignore`, this covers files that the command names, and can allow an empty run."""

    def pytest_make_collect_report(self, collector: "Any") -> "Any":
        from _pytest.reports import CollectReport

        path = str(getattr(collector, "path", None) or collector.fspath)
        # pytest stops if it cannot find a test that the command names.
        named = f"{os.path.basename(path)}::"
        if os.path.realpath(path) in _left_out() and named not in " ".join(collector.config.args):
            return CollectReport(collector.nodeid, "passed", None, [])
        return None

    def pytest_sessionfinish(self, session: "Any") -> None:
        # This means "no tests", and would end the recipe before its next line.
        if session.exitstatus == 5 and _left_out():
            session.exitstatus = 0


def _narrow_pytest(config: "Any") -> None:
    # With `-p`, a pytest whose search path has been replaced would fail to import the plugin.
    parse = config.parse

    def with_plugin(self: "Any", *args: "Any", **options: "Any") -> "Any":
        self.pluginmanager.register(_PytestPlugin())
        return parse(self, *args, **options)

    config.parse = with_plugin


class _Finder:
    """Waits for a module that each runner imports once the parts to be changed are defined."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "unittest.main":
            __import__("unittest.runner")
            _follow(sys.modules["unittest.runner"].TextTestRunner)
            if _left_out():
                __import__("unittest.loader")
                _narrow_unittest(sys.modules["unittest.loader"].TestLoader)
        elif name == "_pytest.python" and _left_out():
            __import__("_pytest.config")
            _narrow_pytest(sys.modules["_pytest.config"].Config)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
    # This file hides the one that the installation may have.
    sys.path[:] = [entry for entry in sys.path if entry != _HERE]
    _own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = _own
