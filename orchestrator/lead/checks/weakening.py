"""Finds what a change has altered in the checks, by running the old ones on its code."""

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial

from ledger.controls import only_inspects
from orchestrator.core import changed_checks
from orchestrator.core.changed_checks import Alteration
from orchestrator.core.evidence import ChangedCheck, Names
from orchestrator.core.results import (
    LOADING,
    Outcome,
    RunResult,
    best_of,
    failing_as_written,
    files_of,
    not_run,
    place_of,
)
from orchestrator.lead.checks.change import Change
from orchestrator.lead.checks.earlier_gates import EarlierGates
from orchestrator.lead.checks.job import Job, Session
from orchestrator.lead.checks.suite import Suite
from orchestrator.lead.checks.task_commands import Rejection, SetupFailed


class Weakening:
    def __init__(
        self, job: Job, change: Change, suite: Suite | None, earlier: EarlierGates
    ) -> None:
        self._job, self._change, self._suite, self._earlier = job, change, suite, earlier
        self._edited = tuple(change.edited_checks)

    def find(self) -> tuple[ChangedCheck, ...]:
        found: list[Alteration] = []
        old = None
        if self._edited:
            try:
                old = self._old_suite(self._suite) if self._suite else None
                found += [*self._of_own_gates(), *self._of_earlier_gates()]
            except SetupFailed:
                found.append(("failing", "setup", self._edited))
        if self._suite:
            found += self._of_suite(self._suite, old)
        if not (self._suite and (self._suite.before.tests or self._suite.after.tests)):
            # Without results test by test, only the text shows that a passing check is gone.
            found += [("shortened", path, (path,)) for path in self._change.shortened_checks()]
        touches = map(posixpath.normpath, self._job.plan.named_by_developer(self._job.slot.task))
        return tuple(changed_checks.grouped(found, set(touches)))

    @cached_property
    def _commit(self) -> str:
        return self._change.with_old_checks()

    def _confirmed(
        self, run: Callable[[Session], RunResult], counts: Callable[[RunResult], object]
    ) -> RunResult:
        """Run an old check, and once more alone if what it gave would count against the change."""
        first = run(self._job.at(self._commit))
        if not counts(first):
            return first
        with self._job:
            return best_of([first, run(self._job.at(self._commit, alone=True))])

    def _old_suite(self, suite: Suite) -> RunResult:
        def counts(run: RunResult) -> list[str]:
            return failing_as_written(run, suite.after)

        if not all(files_of(test, self._edited) for test in not_run(suite.before, suite.after)):
            return self._confirmed(suite.run, counts)
        run_files = partial(suite.run_files, self._edited)
        first = run_files(self._job.at(self._commit))
        if not counts(first):
            return first
        # The files may need others beside them. Then only a run of all counts against the change.
        is_cut = suite.can_narrow(self._edited) and self._passed_before(run_files, counts(first))
        with self._job:
            again = (run_files if is_cut else suite.run)(self._job.at(self._commit, alone=True))
        passed: dict[str, Outcome] = dict.fromkeys(first.having("passed"), "passed")
        return again._replace(tests={**again.tests, **passed})

    def _passed_before(self, run: Callable[[Session], RunResult], tests: list[str]) -> bool:
        without = run(self._job.at(self._change.base))
        return all(without.passes(test) for test in tests)

    def _of_suite(self, suite: Suite, old: RunResult | None) -> Iterator[Alteration]:
        before, after = suite.before, suite.after
        lost = list(not_run(before, after))
        # With the old checks these would still run, or nothing can be loaded to tell.
        by_checks = set(not_run(old, after)) if old else set()
        by_checks |= set(lost) if old and old.failure and not after.failure else set()
        # The code may be what lets a file of tests load, so the base has not run those.
        unloaded = [place_of(test) for test in before.having("failed") if test.endswith(LOADING)]
        unseen = [t for t in sorted(by_checks) if any(files_of(f, [place_of(t)]) for f in unloaded)]
        certain = {test for test in by_checks if files_of(test, self._edited)}.intersection(lost)
        confirmed = suite.missing([test for test in lost if test not in certain])
        if after.failure and (cut_off := [test for test in confirmed if test not in by_checks]):
            names = Names.of(cut_off).shown(10)
            how = f"`{suite.command}` {after.failure} before it ran {names}"
            raise Rejection(f"it breaks the repository's tests: {how}", after.log)
        for test in dict.fromkeys([*sorted(certain), *confirmed, *unseen]):
            # An edit of its own file must not hide that the runner's settings have turned it off.
            causes = dict.fromkeys([*self._causes(test), *self._change.edited_settings])
            files = causes if test in by_checks else files_of(test, self._change.paths)
            yield "skipped" if test in after.tests else "gone", test, tuple(files)
        for test in failing_as_written(old, after) if old else ():
            yield "failing", test or suite.command, self._causes(test)

    def _causes(self, test: str) -> tuple[str, ...]:
        return tuple(files_of(test, self._edited) or self._edited)

    def _of_own_gates(self) -> Iterator[Alteration]:
        plan = self._job.plan
        for _, command in plan.contract.gates(self._job.slot.task):
            if command != plan.settings.test and not only_inspects(command):
                result = self._confirmed(
                    partial(Session.run, label="old", command=command), self._failing
                )
                for what in self._failing(result):
                    yield "failing", what, self._causes(what)

    def _failing(self, gate: RunResult) -> list[str]:
        """Return what fails in an old gate, other than for want of a test that the task adds."""
        if gate.tests:
            failed = gate.having("failed") if gate.failure else []
            return [t for t in failed if not t.endswith(LOADING) or files_of(t, self._edited)]
        names = {posixpath.basename(path).partition(".")[0] for path in self._change.added_tests}
        is_new = gate.vacuous or not names.isdisjoint(re.findall(r"[\w-]+", gate.command)[1:])
        return [gate.command] if gate.failure and not is_new else []

    def _of_earlier_gates(self) -> Iterator[Alteration]:
        for task, _ in self._earlier.failures(self._commit):
            with self._job:
                again = self._earlier.run(task, self._job.at(self._commit, alone=True))
            if again.failure:
                yield "failing", again.command, self._edited
