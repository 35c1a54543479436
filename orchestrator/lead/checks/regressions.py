"""Checks that a change breaks neither the earlier gates nor the repository's tests."""

from orchestrator.core.batches import speaks_for_all
from orchestrator.core.results import RunResult
from orchestrator.lead.checks.batches import Member, SharedRun
from orchestrator.lead.checks.change import Change
from orchestrator.lead.checks.earlier_gates import EarlierGates
from orchestrator.lead.checks.rerunning import Reruns
from orchestrator.lead.checks.suite import Suite, result_on


class Regressions:
    def __init__(self, reruns: Reruns, change: Change, first: RunResult | None) -> None:
        """`first` is a run of the tests that has been made on this commit already."""
        self._reruns, self._job, self._change, self._first = reruns, reruns.job, change, first
        self._batches, command = self._job.slot.pool.batches, self._job.plan.settings.test
        self.earlier = EarlierGates(reruns, change.paths)
        self.suite = Suite(reruns, command, change.paths) if command else None
        # The tests ran on this commit further back in the queue, and not on this one.
        self.tested_as: str | None = None

    def require_none(self, *, may_share: bool) -> None:
        if not (self.suite or self.earlier.gates):
            return
        reruns, most = self._reruns, None if may_share and self._first is None else 1
        member = Member(reruns.base, reruns.commit, most, self._change.paths)
        while len(batch := self._batches.wait(member, self._stand_by)) > 1:
            with self._batches.judging(batch):
                shared = self._test_together(batch)
                for each in batch:
                    each.shared = shared
        if shared := member.shared:
            self.tested_as = shared.commit
            if self.suite and shared.before and shared.after:
                self.suite.take(shared.before, shared.after)
            return
        with self._batches.judging(batch):
            self.earlier.require()
            self._first = self.suite.first_run(self._first) if self.suite else None
        # This may wait for the result of a landing ahead, which needs a turn for that.
        if self.suite:
            self.suite.require(self._first)

    def _stand_by(self) -> None:
        self._job.leave()
        self._job.check()

    def _test_together(self, batch: list[Member]) -> SharedRun | None:
        commit = self._reruns.commit
        earlier = EarlierGates(self._reruns, [path for each in batch for path in each.changed])
        if any(earlier.failures(commit)) or any(each.rewritten for each in earlier.results):
            return None
        if self.suite is None:
            return SharedRun(commit, None, None)
        after = self._first = self.suite.first_run(None)
        self._batches.end_turn(batch[-1])
        before = result_on(self._job, batch[0].base, self.suite.command)
        if not speaks_for_all(before, after):
            return None
        self.suite.remember(after)
        return SharedRun(commit, before, after)
