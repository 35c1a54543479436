"""What two runs of a suite say about a change, and whose fault a failure is."""

import pytest

from orchestrator.core import changed_checks
from orchestrator.core.reruns import judge
from orchestrator.core.results import WHOLE, RunResult, best_of, new_failures, not_run, proof

OUTCOMES = {"+": "passed", "-": "failed", "~": "skipped"}


def run(tests="", fails=None, **fields):
    """Each test is like `+a::x`, with `+` for a pass, `-` for a failure and `~` for a skip."""
    found = {each[1:]: OUTCOMES[each[0]] for each in tests.split()}
    fails = "failed" in found.values() if fails is None else fails
    return RunResult("t", "exited with 1" if fails else None, tests=found, **fields)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (run("+a::x -a::y"), run("+a::x -a::y"), []),
        (run("+a::x -a::y"), run("-a::x +a::y"), ["a::x"]),
        (run("+a::x"), run("-a::x", fails=False), ["a::x"]),
        (run("+a::x"), run("+a::x -b::new"), ["b::new"]),
        (run("+a::x -b::y"), run("+a::x -b::y -changed::new"), ["changed::new"]),
        (run("+a::x -b::y"), run("-a::(loading) -b::y"), ["a::(loading)"]),
        (run("-lib.rs::x"), run("-lib.rs::x -lib.rs::new"), ["lib.rs::new"]),
        (run("~a::x"), run("-a::x"), ["a::x"]),
        # These could not be seen before: their file did not load, or the runner stopped short.
        (run("-a::(loading)"), run("+a::x -a::y"), []),
        (run("-a::x"), run("+a::x -b::y"), []),
        (run(fails=True, vacuous="it ran no test"), run("-a::x"), ["a::x"]),
        # A step beside the tests fails, or nothing compiles.
        (run("+a::x"), run("+a::x", fails=True), [WHOLE]),
        (run("+a::x -a::y"), run(fails=True), [WHOLE]),
        (run(), run(fails=True), [WHOLE]),
        (run(fails=True), run(fails=True), []),
    ],
)
def test_what_counts_as_a_new_failure(before, after, expected):
    assert new_failures(before, after, ["src/changed"]) == expected


def test_a_test_that_ran_must_go_on_running_whether_it_passed_or_not():
    before = run("+a::x -a::y +a::z ~a::s -b::(loading) -c::(loading)")
    assert list(not_run(before, run("~a::z +t/b::x"))) == ["a::x", "a::y", "a::z", "c::(loading)"]


@pytest.mark.parametrize(
    ("without", "expected"),
    [
        (run("+a::x +a::y"), []),
        (run("+a::x -a::y"), ["a::y"]),
        (run("-a::(loading)"), ["a::x", "a::y"]),
        (run("-b::z"), []),
        (run(fails=True), ["a::x", "a::y"]),
    ],
)
def test_only_a_test_that_fails_without_the_change_proves_it(without, expected):
    assert proof(without, run("+a::x +a::y -b::z"), ["a::x", "a::y", "b::z"]) == expected


def test_what_passed_once_on_a_tree_has_passed():
    best = best_of([run("-a::x +a::y -a::z"), run("+a::x -a::y -a::z")])
    assert (best.having("failed"), best.flaky) == (["a::z"], ["a::x", "a::y"])


@pytest.mark.parametrize(
    ("changed", "base", "facts", "expected", "runs"),
    [
        ("-+++", "", {}, "flaky", 4),
        ("-+", "", {"known_flaky": True}, "flaky", 2),
        ("---", "+", {}, "broken", 4),
        ("--+++", "+-", {}, "flaky", 5),
        ("--", "-", {}, "red", 3),
        ("--", "", {"must_pass": True}, "broken", 2),
        ("--", "", {"passed_before": False}, "broken", 2),
        ("----", "+", {"known_flaky": True}, "broken", 5),
        ("-+-", "++++++", {}, "unsteady", 9),
        ("-++-", "++-", {}, "flaky", 7),
        ("-+-", "", {"passed_before": False}, "unsteady", 3),
    ],
)
def test_whose_fault_a_failure_is_and_how_many_runs_that_takes(
    changed, base, facts, expected, runs
):
    scripts = {"again": iter(changed[1:]), "on_base": iter(base)}
    seen = {"again": [False], "on_base": []}
    while (finding := judge(*seen.values(), **{"passed_before": True, **facts})) in seen:
        seen[finding].append(next(scripts[finding]) == "+")
    assert (finding, sum(map(len, seen.values()))) == (expected, runs)


def test_touches_excuse_only_what_the_files_that_they_name_have_caused():
    found = [
        ("gone", "a.py::x", ("t/a.py",)),
        ("skipped", "c.py::z", ("t/a.py", "t/b.py", "conftest.py")),
        ("failing", "b.py::y", ("t/b.py",)),
        ("gone", "d.js::x", ("package.json",)),
    ]
    changes = changed_checks.grouped(found, ["t/a.py", "t", "package.json"])
    assert list(map(changed_checks.describe, changed_checks.unapproved(changes, ()))) == [
        "now skipped: c.py::z (changed: t/a.py, t/b.py, conftest.py)",
        "failing on the new code, as written before: b.py::y (changed: t/b.py)",
        "no longer run: d.js::x (changed: package.json)",
    ]
    assert not changed_checks.unapproved(changes, changes)
