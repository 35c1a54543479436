"""Runs the repository's own tests before and after a change, and refuses one that is worse."""

from collections.abc import Collection

from orchestrator.core.evidence import Evidence, Names
from orchestrator.core.results import WHOLE, RunResult, best_of, new_failures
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
            runs += [job.at(commit, alone=True).run("test", command)] if runs[0].failure else []
        except SetupFailed as failure:
            # The task may be the one that makes `setup` work.
            return RunResult(command, failure.reason, log=failure.log)
        result = best_of(runs)
        if not result.is_dead:
            pool.results.put(tree, settings, result)
    return result


class Suite:
    def __init__(self, reruns: Reruns, command: str, changed: Collection[str]) -> None:
        self._reruns, self._job, self._changed = reruns, reruns.job, changed
        self.command = command

    def run(self, session: Session) -> RunResult:
        return session.run("test", self.command)

    def require(self, first: RunResult | None) -> None:
        """Set `before` and `after`, or raise if that is worse. `first` is a run already made."""
        pool, settings = self._job.slot.pool, self._job.plan.settings
        tree = pool.workspaces.tree_of(self._reruns.commit)
        first = first or pool.results.get(tree, settings)
        self.after = first = first or self.run(self._job.at(self._reruns.commit))
        if not first.failure:
            # Those behind in the queue need not wait while this one waits for its own base.
            pool.results.put(tree, settings, first)
        before = self.before = result_on(self._job, self._reruns.base, self.command)
        self._reruns.note_flaky_base(before)
        since, base = pool.results.working_since(self.command), self._reruns.base
        has_worked = since and pool.workspaces.git.contains(base, since)
        if not (before.is_dead or has_worked):
            pool.results.note_working(self.command, base)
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
        pool.results.put(tree, settings, self.after)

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
