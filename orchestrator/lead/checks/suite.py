"""Runs the repository's own tests before and after a change, and refuses one that is worse."""

from collections.abc import Collection, Sequence

from orchestrator.core.evidence import Evidence, Names
from orchestrator.core.results import (
    WHOLE,
    RunResult,
    best_of,
    merged_results,
    new_failures,
    not_run,
)
from orchestrator.evidence.selection import Selection, holds_tests
from orchestrator.lead.checks.job import Job, Session
from orchestrator.lead.checks.rerunning import Reruns, Settled
from orchestrator.lead.checks.task_commands import Rejection, SetupFailed, Undecidable


def result_on(job: Job, commit: str, command: str) -> RunResult:
    """Return what the tests give on a tree that is taken as it is, running them only if need be."""
    pool, settings = job.slot.pool, job.plan.settings
    tree = pool.workspaces.tree_of(commit)
    if known := pool.results.get(tree, settings):
        return known
    # The landing ahead is likely to be testing this tree, and may have to do so alone.
    job.leave()
    if known := pool.results.wait_for(tree, settings, job.check):
        return known
    with pool.results.expecting(tree), job:
        try:
            runs = [job.at(commit).run("test", command)]
            # A test that failed by chance would go unguarded.
            runs += [job.again(commit).run("test", command)] if runs[0].failure else []
        except SetupFailed as failure:
            # The task may be the one that makes `setup` work.
            return RunResult(command, failure.reason, log=failure.log)
        result = best_of(runs)
        if not result.is_dead:
            pool.results.put(tree, settings, result)
    return result


class Suite:
    def __init__(
        self,
        reruns: Reruns,
        command: str,
        changed: Collection[str],
        merged_in: Sequence[tuple[str, str]] = (),
    ) -> None:
        """The commit also has the change between each pair of commits in `merged_in`."""
        self._reruns, self._job, self._changed = reruns, reruns.job, changed
        self.command, self._merged_in = command, merged_in
        self._tree = self._job.slot.pool.workspaces.tree_of(reruns.commit)

    def run(self, session: Session) -> RunResult:
        return session.run("test", self.command)

    def run_files(self, paths: Collection[str], session: Session) -> RunResult:
        """Run the tests of these files. All tests run if one of them is a helper or a setting."""
        if not self.can_narrow(paths):
            return self.run(session)
        return session.run("some-tests", self.command, only=Selection(paths, self._known))

    def can_narrow(self, paths: Collection[str]) -> bool:
        return all(holds_tests(path, self._known) for path in paths)

    @property
    def _known(self) -> set[str]:
        return {*self.before.tests, *self.after.tests}

    def first_run(self, known: RunResult | None) -> RunResult:
        """Return how the tests do on the commit. `known` is a run that has been made there."""
        if not (known or self._job.is_cold):
            known = self._job.slot.pool.results.get(self._tree, self._job.plan.settings)
        first = known or self.run(self._job.at(self._reruns.commit))
        if not first.failure:
            # Those behind in the queue need not wait while this one waits for its own base.
            self.remember(first)
        return first

    def remember(self, result: RunResult) -> None:
        self._job.slot.pool.results.put(self._tree, self._job.plan.settings, result)

    def take(self, before: RunResult, after: RunResult) -> None:
        """Take the results from before and after a batch, in which nothing has got worse."""
        self.before, self.after = before, after
        self._note_working()

    def require(self, first: RunResult | None) -> None:
        """Set `before` and `after`, or raise if that is worse. `first` is a run already made."""
        self.after = first = first or self.first_run(None)
        before = self.before = result_on(self._job, self._reruns.base, self.command)
        self._reruns.note_flaky_base(before)
        has_worked = self._note_working()
        # What has failed or been removed where the merge comes from is nobody's fault here.
        for pair in self._merged_in if first.failure or any(not_run(before, first)) else ():
            ancestor, theirs = (result_on(self._job, commit, self.command) for commit in pair)
            before = self.before = merged_results(ancestor, before, theirs)
        # To excuse a suite that has stopped working would let anything land.
        if before.is_dead and first.failure and has_worked:
            raise self._cannot_run(before, before.obstacle or "it has worked before")
        if before.obstacle and first.is_dead:
            raise self._cannot_run(before, before.obstacle)
        if new_failures(before, first, self._changed):
            settled = self._reruns.settle(
                first,
                self.run,
                suspects=lambda run: new_failures(before, run, self._changed),
                passed_before=lambda test: test == WHOLE or before.tests.get(test) == "passed",
            )
            self._judge(settled)
            self.after = best_of(settled.runs)
        self.remember(self.after)

    def _note_working(self) -> bool:
        """Return whether the command has worked on an earlier commit of the branch."""
        pool, base = self._job.slot.pool, self._reruns.base
        since = pool.results.working_since(self.command)
        has_worked = bool(since and pool.workspaces.git.contains(base, since))
        if not (self.before.is_dead or has_worked):
            pool.results.note_working(self.command, base)
        return has_worked

    def missing(self, tests: list[str]) -> list[str]:
        """Return those of the tests that are gone or skipped by the change, not by chance."""
        if not tests:
            return []
        settled = self._reruns.settle(
            _only(self.after, tests),
            lambda session: _only(self.run(session), tests),
            suspects=lambda _: tests,
        )
        return settled.having("broken", "unsteady")

    def evidence(self) -> Evidence:
        red = self.after.having("failed") or [self.command] * bool(self.after.failure)
        passed = len(self.after.having("passed")) if self.after.tests else None
        return Evidence(suite=self.command, passed=passed, red=Names.of(red))

    def _judge(self, settled: Settled) -> None:
        if broken := settled.having("broken", "unsteady"):
            failed, often = settled.failure_of(broken[0]), settled.how_often(broken[0])
            tests = Names.of([test for test in broken if test != WHOLE])
            how = f"failed{often}: {tests.shown(10)}" if tests else f"{failed.failure}{often}"
            raise Rejection(
                f"it breaks the repository's tests: `{self.command}` {how}",
                failed.log,
                unsteady=often and self.command,
                tests=tests.first,
            )
        if (red := settled.having("red")) and (WHOLE in red or settled.base_runs[-1].is_dead):
            raise self._cannot_run(settled.base_runs[-1], "it has worked before")

    def _cannot_run(self, on_base: RunResult, why: str) -> Undecidable:
        log = f" ({on_base.log})" if on_base.log else ""
        return Undecidable(
            f"`{self.command}` fails without this task too, and {why}{log}; mend that "
            "and `retry`, or change `test` and `apply`"
        )


def _only(run: RunResult, tests: list[str]) -> RunResult:
    """Return a result in which each of these tests passes if it has run at all."""
    ran = (test for test in tests if run.tests.get(test, "skipped") != "skipped")
    return run._replace(tests=dict.fromkeys(ran, "passed"))
