"""Whether one task's work may land: its gates and numbers, before the task and after it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orchestrator.core import facts
from orchestrator.core.tasks import Task
from orchestrator.lead.checkouts.check_slots import CheckSlot
from orchestrator.lead.checkouts.task_commands import Rejection, SetupFailed, TaskCommands
from orchestrator.lead.desk import Desk
from orchestrator.lead.landing.gating import Gating
from orchestrator.lead.landing.measures import Figure, is_within, measure
from orchestrator.lead.landing.merging import Merge, Merging
from orchestrator.lead.landing.review import review_by_command
from orchestrator.lead.landing.train import Car
from orchestrator.model.surface import is_records_only, outside
from orchestrator.plan.live_contract import LiveContract
from orchestrator.settings.model import FINAL_TASK, Comparison
from orchestrator.workspace.checks import CheckWorkspace
from orchestrator.workspace.workspaces import Checkpoint


class Undecidable(Exception):
    """No agent could mend this, so the developer is asked at once."""


class Proof:
    def __init__(self, desk: Desk, outline: LiveContract, task: Task, scratch: CheckSlot) -> None:
        self._desk, self._workspaces, self._outline = desk, desk.workspaces, outline
        self._task, self._id, self._settings = task, task.id, desk.settings.task(task.id)
        self._ledger, self._scratch = desk.ledger, scratch
        self._bench = TaskCommands(desk, task.id, scratch.path, slot=scratch.slot)
        self._gating = Gating(desk, outline, task.id)
        self._merging = Merging(desk, outline, task)
        self._comparisons = self._settings.compare if task.attempts else []
        self._figures: dict[str, list[Figure]] = {}
        self._work: Checkpoint | None = None
        # What it has established on its way, whatever the outcome.
        self.findings: list[facts.Fact] = []

    def prepare(self) -> None:
        """All that needs no place in the train."""
        self._look_before(self._workspaces.head())
        self._work = self._merging.collect()

    def run(self, car: Car, base: str) -> facts.Intent | facts.Proposed | facts.Reviewed:
        contract, figures = self._ledger.contract_id, self._look_before(base)
        merge = self._merging.onto(base, self._work)
        car.offer(None if self._awaits_reviewer(merge) else merge.commit)
        is_final = self._id == FINAL_TASK and not self._desk.settings.plan
        passes = self._gating.side_by_side(self._scratch, merge.commit) if is_final else None
        if passes is None:
            self._scratch.at(merge.commit)
            with self._bench.prepared() as workspace:
                undo = self._undoing(workspace)
                passes = self._pass_gates(merge, undo, car)
                if self._owes_change(merge):
                    reason = f"it changed nothing, so its gates prove nothing{self._unseen()}"
                    raise Rejection(reason)
                self._compare(undo, figures)
        controls = [self._control(criterion, merge.commit) for criterion in self._controlled()]
        intent = facts.Intent(
            task=self._id,
            commit=merge.commit,
            contract=contract,
            gates=tuple(passes),
            controls=tuple(controls),
        )
        car.check()
        return self._review(merge, intent) if merge.changed else intent

    def _controlled(self) -> list[str]:
        return [need.subject for need in self._ledger.needs(self._id) if need.kind == "control"]

    def _awaits_reviewer(self, merge: Merge) -> bool:
        wanted = self._desk.settings.review.by_lane or self._task.rule.protocol_change
        return bool(wanted and merge.changed and self._task.cleared_by_lane != merge.work)

    def _review(
        self, merge: Merge, intent: facts.Intent
    ) -> facts.Intent | facts.Proposed | facts.Reviewed:
        """A clean review holds for the same work on a later head."""
        assert merge.work is not None
        task, review = self._task, self._desk.settings.review
        if review.command and task.cleared_by_command != merge.work:
            verdict = review_by_command(self._desk, self._scratch, task.id, review.command, merge)
            if verdict.state != "clean":
                return verdict
            task.cleared_by_command = merge.work
            self.findings.append(verdict)
        if self._awaits_reviewer(merge):
            return facts.Proposed(task=task.id, base=merge.base, work=merge.work, intent=intent)
        reviewed = review.command or review.by_lane or task.rule.protocol_change
        if not reviewed and not (task.review and task.review.state == "missing"):
            task.review = facts.Reviewed(task=task.id, state="missing", work=merge.work)
            self.findings.append(task.review)
        return intent

    def _look_before(self, head: str) -> list[Figure]:
        """Gates run on the tree before the task once. Numbers are measured on each head."""
        task = self._task
        first = task.baseline is None and task.attempts > 0
        if not (first or self._comparisons) or head in self._figures:
            return self._figures.get(head, [])
        made, passed = list[str](), list[str]()
        self._scratch.at(head)
        try:
            with self._bench.prepared() as workspace:
                made, undo = self._made_by_setup(workspace), self._undoing(workspace)
                gates = self._outline.gates(self._id) if first and not task.rule.gates_first else []
                controlled = self._controlled()
                runs = self._gating.in_turn(
                    self._bench, undo, (g for g in gates if g[0] not in controlled)
                )
                passed = [each.check for each in runs if each.counts]
                figures = [self._measure(each, undo) for each in self._comparisons]
        except SetupFailed as failure:
            # The task may be the one that makes `setup` work.
            figures = [Figure(None, "setup failed", failure.log)] * len(self._comparisons)
        if first:
            task.baseline = facts.Baseline(
                task=self._id, commit=head, passed=tuple(passed), made=tuple(made)
            )
            self.findings.append(task.baseline)
        return self._figures.setdefault(head, figures)

    def _undoing(self, workspace: CheckWorkspace) -> Callable[[], None]:
        """Nothing needs undoing where only one command runs."""
        several = len(self._outline.gates(self._id)) > 1 or self._comparisons
        return workspace.remember() if several else lambda: None

    def _made_by_setup(self, workspace: CheckWorkspace) -> list[str]:
        if not self._desk.settings.setup:
            return []
        surface = self._outline.surface(self._id)
        strays = outside(workspace.untracked(), surface)
        return [path for path in strays if len(outside(surface, [path])) == len(surface)][:100]

    def _pass_gates(self, merge: Merge, undo: Callable[[], None], car: Car) -> list[str]:
        passes, gates = [], self._outline.gates(self._id)
        for check, run, vacuous in self._gating.in_turn(self._bench, undo, gates, car):
            if not run.passed:
                problem = f"{self._bench.outcome(check, run.exit_code, run.log)}{self._unseen()}"
            elif vacuous:
                problem = f"passed without checking anything: {vacuous}"
            else:
                passes.append(run.log)
                continue
            idle = "it changed nothing, and " if self._owes_change(merge) else ""
            # A vacuous run stays off the record, where a pass would complete the task.
            failure = None if vacuous else run
            raise Rejection(f"{idle}the gate `{check}` {problem}", run.log, failure)
        return passes

    def _unseen(self) -> str:
        lane, work = self._workspaces.lane(self._id), self._work
        return lane.unseen_by_checks(work.tree, self._scratch.path) if work else ""

    def _owes_change(self, merge: Merge) -> bool:
        if merge.changed or self._task.rule.gates_first or self._settings.may_change_nothing:
            return False
        if self._task.only_gates:
            return False
        if not self._outline.gates(self._id) or is_records_only(self._outline.surface(self._id)):
            return False
        # Its change is on the branch already if only the record of its gates is owed.
        git = self._workspaces.git
        return not any(git.contains(merge.base, each) for each in self._task.intended)

    def _compare(self, undo: Callable[[], None], figures: list[Figure]) -> None:
        for comparison, before in zip(self._comparisons, figures, strict=True):
            name = comparison.label
            if before.value is None:
                raise Undecidable(
                    f"{name} cannot be measured before the task: {before.problem} ({before.log})"
                )
            after = self._measure(comparison, undo)
            if after.value is None:
                raise Rejection(f"{name} cannot be measured: {after.problem}", after.log)
            self.findings.append(
                facts.Measured(task=self._id, name=name, before=before.value, after=after.value)
            )
            if not is_within(comparison, before.value, after.value):
                change = f"{name} went from {before.value:.10g} to {after.value:.10g}"
                raise Rejection(f"{change}, and {comparison.rule}", after.log)

    def _measure(self, comparison: Comparison, undo: Callable[[], None]) -> Figure:
        # What a gate rewrote does not land.
        undo()
        return measure(self._bench, comparison)

    def _control(self, criterion: str, commit: str) -> tuple[str, str, str]:
        self._scratch.at(commit)
        benches = {self._bench.folder: self._bench}

        @contextmanager
        def old_tree(revision: str) -> Iterator[Path]:
            with self._scratch.pool.taken() as other:
                bench = TaskCommands(self._desk, self._id, other.at(revision).path, slot=other.slot)
                benches[bench.folder] = bench
                yield bench.folder

        def shell(command: str, *, cwd: Path, env: object, **rest: Any) -> int | None:
            return benches[cwd].runner.run(command, cwd=cwd, env=benches[cwd].env, **rest)

        run = self._ledger.run_control(
            self._id,
            criterion,
            cwd=self._bench.folder,
            timeout=self._bench.timeout,
            around=lambda folder: benches[folder].prepared(),
            old_tree=old_tree,
            shell=shell,
        )
        if not run.passed:
            check = dict(self._outline.gates(self._id)).get(criterion, criterion)
            reason = f"the gate `{check}` must fail before this task and pass after it"
            raise Rejection(f"{reason}, but its control was {run.verdict}", run.log, run)
        return criterion, run.verdict, run.log
