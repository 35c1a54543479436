"""Looks for a check that fails without a change and passes with it."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial

from ledger.controls import only_inspects
from orchestrator.core import results
from orchestrator.core.results import WHOLE, RunResult, files_of
from orchestrator.lead.checks.change import Change
from orchestrator.lead.checks.job import Job, Session
from orchestrator.lead.checks.suite import Suite
from orchestrator.lead.checks.task_commands import SetupFailed


class Proving:
    def __init__(self, job: Job, change: Change, suite: Suite | None) -> None:
        self._job, self._change, self._suite = job, change, suite
        self._checks = [*change.added_tests, *change.edited_checks]

    def find(self, failed_before: Collection[str]) -> list[str]:
        """`failed_before` has the gates that failed on the branch without the task."""
        try:
            return next(filter(None, self._proofs(failed_before)), [])
        except SetupFailed:
            return []

    def _proofs(self, failed_before: Collection[str]) -> Iterator[list[str]]:
        """Yield what each source shows, the cheapest first."""
        gates = [command for _, command in self._job.plan.contract.gates(self._job.slot.task)]
        # A gate that failed only for want of the task's own tests shows nothing about its code.
        to_run = [gate for gate in gates if self._checks and not only_inspects(gate)]
        yield [gate for gate in gates if gate in failed_before and gate not in to_run]
        if self._checks and self._has_only_checks():
            return
        if suite := self._suite:
            yield [suite.command if test == WHOLE else test for test in self._of_suite(suite)]
        for gate in (gate for gate in to_run if not (suite and gate == suite.command)):
            result = self._run(partial(Session.run, label="proof", command=gate, by_test=False))
            yield [gate] if result.failure else []

    def _of_suite(self, suite: Suite) -> list[str]:
        candidates = self._candidates(suite)
        if not self._checks:
            return results.proof(suite.before, suite.after, candidates)
        files = [path for path in self._checks if suite.can_narrow([path])]
        if files and files != self._checks:
            # A changed helper may matter to any test, but these are likely to be enough.
            some = self._run(partial(suite.run_files, files))
            own = [test for test in candidates if files_of(test, files)]
            if some.tests and (found := results.proof(some, suite.after, own)):
                return found
        without = self._run(partial(suite.run_files, self._checks))
        # A test of a file that was left out is as it was, and so is what it gave on the base.
        unrun = [t for t in candidates if t not in without.tests and not files_of(t, self._checks)]
        mended = [test for test in unrun if suite.before.tests.get(test) == "failed"]
        return results.proof(without, suite.after, candidates) or mended * bool(without.tests)

    def _candidates(self, suite: Suite) -> list[str]:
        """Return the tests that are new or changed, or that failed before."""
        before, tests = suite.before, suite.after.having("passed")
        own = {test for test in tests if files_of(test, self._checks)}
        # Not every runner names a test's file.
        is_vague = self._checks and not own
        steady = (test for test in tests if test not in (*before.flaky, *suite.after.flaky))
        return [test for test in steady if is_vague or test in own or not before.passes(test)]

    @cached_property
    def _commit(self) -> str:
        return self._change.without_code()

    def _has_only_checks(self) -> bool:
        return self._job.slot.pool.workspaces.tree_of(self._commit) == self._change.tree

    def _run(self, run: Callable[[Session], RunResult]) -> RunResult:
        result = run(self._job.at(self._commit))
        if not result.disturbed:
            return result
        with self._job:
            return run(self._job.at(self._commit, alone=True))
