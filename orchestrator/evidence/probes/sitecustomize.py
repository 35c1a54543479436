"""Loaded into each Python of a test command, so that unittest reports to this folder.

unittest has no machine-readable output of its own. This runs in the project's Python, which may
be an old one, and imports next to nothing until unittest is used.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(__file__)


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


class _Finder:
    """Waits for a module that unittest imports once its runner is defined."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "unittest.main":
            __import__("unittest.runner")
            _follow(sys.modules["unittest.runner"].TextTestRunner)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
    # This file hides the one that the installation may have.
    sys.path[:] = [entry for entry in sys.path if entry != _HERE]
    _own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = _own
