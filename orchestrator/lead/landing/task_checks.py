"""Gathers the evidence for one task, in the order that docs/quality.md gives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from orchestrator.core import Task, facts, verdicts
from orchestrator.core.evidence import Evidence, Names
from orchestrator.core.reruns import RUNS_TO_TRUST
from orchestrator.core.results import RunResult, new_failures, not_run
from orchestrator.lead.checks import final_review
from orchestrator.lead.checks.change import Change
from orchestrator.lead.checks.check_slots import CheckSlots, PendingResults
from orchestrator.lead.checks.controls import run_control
from orchestrator.lead.checks.earlier_gates import EarlierGates
from orchestrator.lead.checks.gates import GateOutcome, OwnGates
from orchestrator.lead.checks.job import Job, end_in_background, new_marker
from orchestrator.lead.checks.proving import Proving
from orchestrator.lead.checks.regressions import Regressions
from orchestrator.lead.checks.rerunning import Reruns
from orchestrator.lead.checks.suite import Suite
from orchestrator.lead.checks.task_commands import Rejection, SetupFailed
from orchestrator.lead.checks.weakening import Weakening
from orchestrator.lead.landing.approval import Approval
from orchestrator.lead.landing.baseline import Baseline
from orchestrator.lead.landing.merging import IF_MEANT, Merge, Merging
from orchestrator.lead.landing.results import refuse_open_findings
from orchestrator.model.surface import is_records_only, outside
from orchestrator.text import listed
from orchestrator.workspace.workspaces import Checkpoint


class TaskChecks:
    def __init__(self, slots: CheckSlots, task: Task) -> None:
        self._plan, self._workspaces, self._task = slots.plan, slots.workspaces, task
        # These are the facts that it has established on its way, whatever the outcome.
        self.findings: list[facts.Fact] = []
        self._held, self._expected = ExitStack(), ExitStack()
        self.slot = self._held.enter_context(slots.taken(task.id, new_marker(slots.fence)))
        self._held.callback(self._expected.close)
        self._job, self._merging = Job(self.slot), Merging(slots, task)
        # The tests of the last check ran on this commit, if they ran for a whole batch.
        self.tested_as: str | None = None
        self._baseline = Baseline(slots.plan, task, self.findings)
        self._approval = Approval(self.slot, task, self.findings)
        self._work: Checkpoint | None = None

    def begin_job(self) -> None:
        self._job, self.tested_as = Job(self.slot, cold=self._task.rule.ends_plan), None

    def stop_job(self, *, end_gates: bool) -> None:
        self._job.stop(end_gates=end_gates)

    def cancel(self) -> None:
        self._job.stop(end_gates=False)
        end_in_background(self.slot.marker)

    def close(self) -> None:
        self._held.close()

    def prepare(self) -> None:
        """Do all that needs no place in the queue."""
        self.slot.pool.pending_results.pop(self._task.id, None)
        self._work = self._merging.collect()
        self._take_baseline(self._workspaces.head())

    def _take_baseline(self, base: str) -> None:
        self._baseline.take(
            self._job, base, partial(self._merging.refuse_outside, base, self._work)
        )

    def merge(self, base: str, *, same: bool = False) -> str | None:
        """Return the commit that lands if `check` passes, or None if a reviewer comes first.

        With `same`, it is the commit of the last check.
        """
        if not same:
            pending, task = self.slot.pool.pending_results, self._task
            pending.pop(task.id, None)
            self._take_baseline(base)
            self._merge = merge = self._merging.onto(base, self._work, self._job)
            if task.rule.reviews_all:
                synced = next((latest for _, latest in self._brought_in(merge.commit)), None)
                whole = final_review.whole_change(
                    self._plan, self._workspaces.git, merge.commit, synced
                )
                self._merge = merge._replace(whole=whole)
            if merge.results:
                pending[task.id] = PendingResults(base, merge.commit, merge.results)
        merge = self._merge
        if merge.change and merge.change.files:
            self._expected.enter_context(self.slot.pool.results.expecting(merge.change.tree))
        return None if self._approval.awaits_lane(merge) else merge.commit

    def check(self, contract: str) -> facts.Intent | facts.Proposed | facts.Reviewed:
        merge, job, task = self._merge, self._job, self._task
        reruns = Reruns(job, merge.base, merge.commit, self.findings)
        with job:
            with self._expected:
                gates = self._pass_gates(merge, reruns)
                self._baseline.compare(job, merge.base, merge.commit)
                earlier, suite = self._pass_regressions(merge, reruns, gates)
            self._require_steady(merge, suite)
            evidence = suite.evidence() if suite else Evidence()
            if merge.change:
                self._refuse_stale_files(
                    merge, [*(g.result for g in gates), *earlier.results], suite
                )
                altered = Weakening(job, merge.change, suite, earlier).find()
                evidence = evidence.model_copy(update={"changed_checks": altered})
            criteria = self._baseline.controlled()
            controls = tuple(
                run_control(job, each, merge.commit, merge.change) for each in criteria
            )
            if merge.change and not merge.incoming:
                proof = Names.of(self._proof(merge.change, suite, criteria))
                evidence = evidence.model_copy(update={"proof": proof})
        logs = (*(each.run.log for each in gates), *self._pass_suite_criteria(evidence))
        intent = facts.Intent(
            task=task.id,
            commit=merge.commit,
            contract=contract,
            gates=logs,
            controls=controls,
            evidence=evidence,
            whole=merge.whole,
            results=dict(merge.results) if merge.results else None,
        )
        job.check()
        return self._approval.seek(merge, intent)

    def _pass_gates(self, merge: Merge, reruns: Reruns) -> list[GateOutcome]:
        baseline, lacks_change = self._task.landing.baseline, self._lacks_change(merge)
        gates = OwnGates(reruns, baseline.passed if baseline else ())
        # Each further workspace would be cold too, and have to install everything.
        is_cheap = not self._plan.settings.install
        failed = gates.run(side_by_side=self._task.rule.checks_all and is_cheap)
        if failed is None and not lacks_change:
            return gates.outcomes
        lane, work = self._workspaces.lane(self._task.id), self._work
        unseen = lane.unseen_by_checks(work.tree, self.slot.path) if work else ""
        result, run = failed or (None, None)
        reason = verdicts.rejection(result, lacks_change=lacks_change, unseen=unseen)
        # A vacuous run stays off the record, where a pass would complete the task.
        recorded = None if run and run.passed else run
        raise Rejection(reason, run.log if run else None, recorded, unsteady=gates.unsteady)

    def _lacks_change(self, merge: Merge) -> bool:
        if merge.change or merge.incoming or self._has_results(merge):
            return False
        contract, git, task = self._plan.contract, self._workspaces.git, self._task
        is_gateless = not (contract.gates(task.id) or contract.suite_criteria(task.id))
        exempt = is_gateless or task.rule.reviews_all or is_records_only(contract.surface(task.id))
        return verdicts.owes_change(
            task,
            may_change_nothing=exempt or self._plan.settings.task(task.id).may_change_nothing,
            has_landed=any(git.contains(merge.base, each) for each in task.landing.intended),
        )

    def _has_results(self, merge: Merge) -> bool:
        """Any task may leave a note, so a result counts only if it is what the task was for."""
        folder, baseline = self._workspaces.plan_copy.folder, self._task.landing.baseline
        paths = [f"{folder}/{name}" for name in merge.results or ()]
        surface = [each for each in self._plan.contract.surface(self._task.id) if each != "."]
        return bool(paths) and (
            outside(paths, surface) != paths or bool(baseline and baseline.failed)
        )

    def _pass_regressions(
        self, merge: Merge, reruns: Reruns, gates: list[GateOutcome]
    ) -> tuple[EarlierGates, Suite | None]:
        command, start, rule = self._plan.settings.test, self._plan.layout.base, self._task.rule
        first = next((each.result for each in gates if each.result.command == command), None)
        earlier, suite = EarlierGates(reruns, merge.change.paths if merge.change else []), None
        if incoming := merge.incoming:
            paths = [*incoming.paths, *(merge.change.paths if merge.change else ())]
            (earlier := EarlierGates(reruns, paths)).require(() if merge.change else incoming.pairs)
            if command:
                (suite := Suite(reruns, command, paths, incoming.pairs)).require(first)
                self._require_same_tests(merge, suite)
        elif merge.change and not rule.checks_all:
            regressions = Regressions(reruns, merge.change, first)
            regressions.require_none(may_share=self._may_share_tests(merge, merge.change))
            earlier, suite = regressions.earlier, regressions.suite
            self.tested_as = regressions.tested_as
        elif merge.change and command:
            (suite := Suite(reruns, command, merge.change.paths)).require(first)
        if rule.reviews_all and not rule.checks_all:
            final_review.require_all_gates(reruns)
            if "review" not in self._task.landing.waived:
                refuse_open_findings(self._plan, self._workspaces.plan_copy, merge.results or {})
        if command and rule.ends_plan and merge.commit != start:
            # Others may have added commits to the branch, so it is compared as a whole.
            since_start = Reruns(reruns.job, start, merge.commit, self.findings)
            whole = Suite(since_start, command, [], self._brought_in(merge.commit))
            whole.require(suite.after if suite else first)
            return earlier, suite or whole
        return earlier, suite

    def _require_same_tests(self, merge: Merge, suite: Suite) -> None:
        """A lane's change is judged as any other is, but a merge alone can turn tests off too."""
        if merge.change or "changed_checks" in self._task.landing.waived:
            return
        if gone := suite.missing(list(not_run(suite.before, suite.after))):
            reason = f"with the merge, these tests no longer run: {Names.of(gone).shown(10)}"
            raise Rejection(reason, suite.after.log, waivable="changed_checks")

    def _brought_in(self, commit: str) -> list[tuple[str, str]]:
        """Return the pair of the plan's first base and its latest, if that has moved."""
        records, git = self._plan.records, self._workspaces.git
        tips = [tip for each in records.added.values() if each.is_of_base for tip in each.parents]
        latest = next((tip for tip in reversed(tips) if git.contains(commit, tip)), None)
        return [(self._plan.layout.base, latest)] if latest else []

    def stage_merge(self, base: str) -> str | None:
        """Make a merge that has failed the task's work, and return that checkpoint."""
        if (incoming := self._merging.incoming) is None or not self._task.lacks_merge:
            return None
        return self._workspaces.start_from(self._task.id, incoming.tree, base).commit

    def _may_share_tests(self, merge: Merge, change: Change) -> bool:
        task = self._task
        is_special = task.rule.locks or task.rule.ends_plan or task.landing.unsteady
        # Settings could turn off a test that another of the batch has just added.
        return not (is_special or change.edited_settings or self._approval.awaits_lane(merge))

    def _require_steady(self, merge: Merge, suite: Suite | None) -> None:
        """Run again what earlier work of the task made fail now and then, as luck is no repair."""
        gates = (gate for task in self._plan.settings.tasks for gate in task.gates)
        in_force = {self._plan.settings.test, *gates}
        for command in filter(in_force.__contains__, self._task.landing.unsteady):
            for _ in range(RUNS_TO_TRUST - 1):
                run = self._job.at(merge.commit).run("again", command)
                is_suite = suite and command == suite.command
                if new_failures(suite.after, run, ()) if suite and is_suite else run.failure:
                    reason = f"`{command}` still fails now and then with this change"
                    raise Rejection(reason, run.log, unsteady=command)

    def _refuse_stale_files(
        self, merge: Merge, results: Sequence[RunResult], suite: Suite | None
    ) -> None:
        """Refuse a tracked file that a check makes anew, unless it does so on the base as well."""
        for result in [*results, *([suite.after] if suite else [])]:
            stale = [path for path in result.rewritten if not self._merging.is_exempt(path)]
            if stale and (stale := sorted(set(stale) - set(self._rewrites(merge, result, suite)))):
                raise Rejection(
                    f"its checks rewrite {listed(stale)}, so what would land is not what they "
                    f"have made. Run them, and keep the result; {IF_MEANT}. They changed:\n"
                    f"{result.difference}",
                    result.log,
                    waivable="strays",
                )

    def _rewrites(self, merge: Merge, result: RunResult, suite: Suite | None) -> Sequence[str]:
        if suite and result.command == suite.command:
            return suite.before.rewritten
        try:
            return self._job.at(merge.base).run("base", result.command, by_test=False).rewritten
        except SetupFailed:
            return []

    def _proof(self, change: Change, suite: Suite | None, controlled: list[str]) -> list[str]:
        gates, baseline = self._plan.contract.gates(self._task.id), self._task.landing.baseline
        if strict := [command for criterion, command in gates if criterion in controlled]:
            return strict
        return Proving(self._job, change, suite).find(baseline.failed if baseline else ())

    def _pass_suite_criteria(self, evidence: Evidence) -> Iterator[str]:
        """Yield a receipt for each criterion that the comparison of the suite has just met."""
        count = "" if evidence.passed is None else f" {evidence.passed} tests pass."
        red = f" These fail without the change too: {evidence.red.shown()}" if evidence.red else ""
        text = f"`{evidence.suite}` is no worse than before.{count}{red}"
        text = self.slot.pool.environment.redact(text if evidence.suite else "Nothing has changed.")

        def compared(command: str, *, output: Callable[[bytes], None], **_: Any) -> int:
            output(text.encode(errors="replace"))
            return 0

        task, folder = self._task.id, self._plan.layout.repo
        for criterion in self._plan.contract.suite_criteria(task):
            yield self._plan.ledger.run_gate(task, criterion, cwd=folder, shell=compared).log
