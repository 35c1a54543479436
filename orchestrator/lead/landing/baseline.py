"""Runs a task's gates and measures its numbers on the branch without its work."""

from collections.abc import Callable, Sequence

from orchestrator.core import Task, facts, verdicts
from orchestrator.core.results import RunResult
from orchestrator.lead.checks.gates import in_turn
from orchestrator.lead.checks.job import Job, Session
from orchestrator.lead.checks.suite import result_on
from orchestrator.lead.checks.task_commands import (
    Measurement,
    Rejection,
    SetupFailed,
    Undecidable,
    measure,
)
from orchestrator.model.surface import outside
from orchestrator.plan.live_plan import LivePlan
from orchestrator.settings.model import Comparison


class Baseline:
    def __init__(self, plan: LivePlan, task: Task, findings: list[facts.Fact]) -> None:
        self._plan, self._task, self._findings = plan, task, findings
        self._comparisons = plan.settings.task(task.id).compare if task.is_worked else []
        self._figures: dict[str, list[Measurement]] = {}

    @property
    def _surface(self) -> list[str]:
        return self._plan.may_change(self._task.id)

    def controlled(self) -> list[str]:
        needs = self._plan.ledger.needs(self._task.id)
        return [need.subject for need in needs if need.kind == "control"]

    def take(self, job: Job, head: str, before_checks: Callable[[Sequence[str]], None]) -> None:
        """Run the gates once, and measure the numbers on each new head.

        `before_checks` is given the paths that `setup` makes.
        """
        task = self._task
        first = task.landing.baseline is None and task.is_worked
        if not (first or self._comparisons) or head in self._figures:
            return
        made, results = (
            task.landing.baseline.made if task.landing.baseline else (),
            list[RunResult](),
        )
        try:
            with job:
                if first and self._plan.settings.prepares and "." not in self._surface:
                    made = tuple(self._made_by_setup(job.at(head)))
                before_checks(made)
                results = self._run_gates(job, head) if first and not task.rule.gates_first else []
                figures = [_measure(job.at(head), each) for each in self._comparisons]
        except SetupFailed as failure:
            # The task may be the one that makes `setup` work.
            figures = [Measurement(None, "setup failed", failure.log)] * len(self._comparisons)
        job.check()
        if first:
            task.landing.baseline = facts.Baseline(
                task=task.id,
                commit=head,
                passed=tuple(each.command for each in results if each.counts),
                failed=tuple(r.command for r in results if r.failure and not r.disturbed),
                made=made,
            )
            self._findings.append(task.landing.baseline)
        self._figures[head] = figures

    def compare(self, job: Job, base: str, commit: str) -> None:
        for comparison, before in zip(self._comparisons, self._figures.get(base, []), strict=True):
            name = comparison.label
            if before.value is None:
                raise Undecidable(
                    f"{name} cannot be measured before the task: {before.problem} ({before.log})"
                )
            after = _measure(job.at(commit), comparison)
            if after.value is None:
                raise Rejection(f"{name} cannot be measured: {after.problem}", after.log)
            old, new, task = before.value, after.value, self._task.id
            self._findings.append(facts.Measured(task=task, name=name, before=old, after=new))
            if not verdicts.is_within(old, new, comparison.better, comparison.tolerance):
                change = f"{name} went from {old:.10g} to {new:.10g}"
                raise Rejection(f"{change}, and {comparison.rule}", after.log)

    def _run_gates(self, job: Job, head: str) -> list[RunResult]:
        controlled, suite = self.controlled(), self._plan.settings.test
        gates = [
            gate for gate in self._plan.contract.gates(self._task.id) if gate[0] not in controlled
        ]
        if suite and [command for _, command in gates] == [suite]:
            return [result_on(job, head, suite)]
        return [each.result for each in in_turn(job.at(head), gates)] if gates else []

    def _made_by_setup(self, session: Session) -> list[str]:
        surface = self._surface
        strays = outside(session.workspace.untracked(), surface)
        return [path for path in strays if len(outside(surface, [path])) == len(surface)][:100]


def _measure(session: Session, comparison: Comparison) -> Measurement:
    # What a gate rewrote does not land, so it must not be measured.
    session.reset()
    return measure(session.commands, comparison)
