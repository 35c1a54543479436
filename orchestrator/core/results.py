"""Compares the results of a command before and after a change, test by test."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

Outcome = Literal["passed", "failed", "skipped"]
# A test's id is its file, class or package, then "::", then its name. What fails outside of any
# test, such as an import, has this name.
LOADING = "(loading)"
# This id stands for the command's exit status.
WHOLE = ""


class RunResult(NamedTuple):
    command: str
    # These say how it failed, and why it checked nothing.
    failure: str | None = None
    vacuous: str | None = None
    log: str | None = None
    # This is empty if its runner is unknown.
    tests: Mapping[str, Outcome] = {}
    # These failed in one run of this tree, and passed in another.
    flaky: Sequence[str] = ()
    # It changed these tracked files, in the way that `difference` shows.
    rewritten: Sequence[str] = ()
    difference: str = ""
    # This says why it could not run at all.
    obstacle: str | None = None
    # It failed for want of something that another check may have held, such as a port.
    disturbed: bool = False

    @property
    def counts(self) -> bool:
        return not (self.failure or self.vacuous)

    @property
    def is_dead(self) -> bool:
        """Whether it fails with no test that passes, and so can guard nothing."""
        return bool(self.obstacle or (self.failure and not self.having("passed")))

    def having(self, outcome: Outcome) -> list[str]:
        return [test for test, found in self.tests.items() if found == outcome]

    def passes(self, test: str) -> bool | None:
        """Return None for an exit status that failed tests explain."""
        if test == WHOLE:
            return None if self.failure and self.having("failed") else not self.failure
        if test.endswith(LOADING):
            return self.tests.get(test) != "failed"
        return self.tests.get(test) == "passed"


def place_of(test: str) -> str:
    return test.partition("::")[0]


def files_of(test: str, paths: Iterable[str]) -> list[str]:
    """Return those of the paths that may be the test's file. Runners name it from any folder."""
    place = place_of(test)
    return [path for path in paths if place and f"/{path}".endswith(f"/{place}")]


def best_of(runs: Sequence[RunResult]) -> RunResult:
    """Return one result for several runs of one tree, in which what passed once has passed."""
    best = min(runs, key=lambda run: (bool(run.failure), not run.tests, len(run.having("failed"))))
    passed = {test for run in runs for test in run.having("passed")}
    failed = dict.fromkeys(test for run in runs for test in run.having("failed"))
    flaky = [test for test in failed if test in passed]
    flaky += [WHOLE] * {True, False}.issubset(run.passes(WHOLE) for run in runs)
    tests: dict[str, Outcome] = {**best.tests, **dict.fromkeys(sorted(passed), "passed")}
    return best._replace(tests=tests, flaky=flaky)


def merged_results(ancestor: RunResult, ours: RunResult, theirs: RunResult) -> RunResult:
    """Return what a merge should give. Each test does as on the side that has changed it."""
    if theirs.is_dead:
        return theirs
    tests: dict[str, Outcome] = {}
    for test in {**ours.tests, **theirs.tests}:
        was, *now = (each.tests.get(test) for each in (ancestor, ours, theirs))
        changed = [outcome for outcome in now if outcome != was] or [was]
        if outcome := min(changed, key=[None, "failed", "skipped", "passed"].index):
            tests[test] = outcome
    is_theirs = bool(theirs.failure) != bool(ancestor.failure)
    failure = theirs.failure if is_theirs else ours.failure
    if "failed" in tests.values():
        failure = ours.failure or theirs.failure
    return ours._replace(
        failure=failure,
        tests=tests,
        flaky=[*ours.flaky, *theirs.flaky],
        rewritten=[*ours.rewritten, *theirs.rewritten],
    )


def new_failures(before: RunResult, after: RunResult, changed: Collection[str]) -> list[str]:
    """Return what fails after the change, and is not known to have failed before it."""
    whole_files = {place_of(test) for test in before.tests}
    whole_files -= {place_of(test) for test in before.having("failed")}
    # What the change has mended may have kept the runner from loading or reaching other tests.
    has_mended = any(after.tests.get(test) != "failed" for test in before.having("failed"))
    may_show_more = before.failure and (has_mended or not (before.tests or before.vacuous))

    def is_new(test: str) -> bool:
        if test in before.tests:
            return before.tests[test] != "failed"
        return not may_show_more or place_of(test) in whole_files or bool(files_of(test, changed))

    found = list(filter(is_new, after.having("failed")))
    could_pass = not before.failure or (before.having("passed") and not after.tests)
    return found + [WHOLE] * bool(could_pass and after.passes(WHOLE) is False)


def not_run(earlier: RunResult, after: RunResult) -> Iterator[str]:
    """Yield the tests that ran in `earlier`, passing or not, and are gone or skipped now."""
    places = {place_of(test) for test in after.tests}
    for test, outcome in earlier.tests.items():
        has_loaded = test.endswith(LOADING) and files_of(test, places)
        if (
            outcome != "skipped"
            and after.tests.get(test, "skipped") == "skipped"
            and not has_loaded
        ):
            yield test


def failing_as_written(earlier: RunResult, after: RunResult) -> list[str]:
    """Return what fails only in `earlier`, which is a run of the old checks on the new code."""
    found = [test for test in earlier.having("failed") if after.passes(test)]
    is_unexplained = earlier.passes(WHOLE) is False and not earlier.vacuous
    # A recipe may have been made to ignore failures.
    is_masked = earlier.failure and after.having("failed")
    return found or [WHOLE] * bool((is_unexplained or is_masked) and not after.failure)


def proof(without: RunResult, after: RunResult, among: Iterable[str]) -> list[str]:
    """Return those of these tests, or else the command, that pass only with the change."""
    if not without.failure:
        return []
    broken_files = {place_of(test) for test in without.having("failed") if test.endswith(LOADING)}

    def fails_without(test: str) -> bool:
        unloaded = not without.tests or any(files_of(f, [place_of(test)]) for f in broken_files)
        return without.tests.get(test) == "failed" or (test not in without.tests and unloaded)

    if not after.tests:
        return [WHOLE] * after.counts
    return [test for test in among if after.passes(test) and fails_without(test)]
