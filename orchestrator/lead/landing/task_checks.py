"""Gathers the evidence for one task: its gates and numbers, before the task and after it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn

from ledger import GateRun
from orchestrator.core import facts, verdicts
from orchestrator.core.tasks import Task
from orchestrator.core.verdicts import GateResult
from orchestrator.lead.checks.check_slots import CheckSlots
from orchestrator.lead.checks.gating import GateRunner, end_in_background, new_marker
from orchestrator.lead.checks.review import review_by_command
from orchestrator.lead.checks.task_commands import Measurement, Rejection, SetupFailed, measure
from orchestrator.lead.landing.merging import Merge, Merging
from orchestrator.model.surface import is_records_only, outside
from orchestrator.settings.model import Comparison
from orchestrator.workspace.checks import CheckWorkspace
from orchestrator.workspace.workspaces import Checkpoint


class Undecidable(Exception):
    """No agent could mend this, so the developer is asked at once."""


class TaskChecks:
    def __init__(self, slots: CheckSlots, task: Task) -> None:
        self._plan, self._ledger, self._workspaces = slots.plan, slots.plan.ledger, slots.workspaces
        self._task, self._id, self._settings = task, task.id, slots.plan.settings.task(task.id)
        self._held, marker = ExitStack(), new_marker(slots.fence)
        self.slot = self._held.enter_context(slots.taken(task.id, marker))
        self._gates, self._merging = GateRunner(self.slot), Merging(slots, task)
        self._comparisons = self._settings.compare if task.attempts else []
        self._figures: dict[str, list[Measurement]] = {}
        self._work: Checkpoint | None = None
        # These are the facts that it has established on its way, whatever the outcome.
        self.findings: list[facts.Fact] = []

    def begin_job(self) -> None:
        self._gates = GateRunner(self.slot)

    def stop_job(self, *, end_gates: bool) -> None:
        self._gates.stop(end_gates=end_gates)

    def cancel(self) -> None:
        self._gates.stop(end_gates=False)
        end_in_background(self.slot.marker)

    def close(self) -> None:
        self._held.close()

    def prepare(self) -> None:
        """Do all that needs no place in the queue."""
        self._take_baseline(self._workspaces.head())
        self._work = self._merging.collect()

    def merge(self, base: str) -> str | None:
        """Return the commit that lands if `check` passes, or None if a reviewer comes first."""
        self._take_baseline(base)
        self._merge = self._merging.onto(base, self._work)
        return None if self._awaits_reviewer(self._merge) else self._merge.commit

    def check(self, contract: str) -> facts.Intent | facts.Proposed | facts.Reviewed:
        merge = self._merge
        is_final = self._task.rule.checks_all
        passes = self._gates.side_by_side(merge.commit) if is_final else None
        if passes is None:
            self.slot.at(merge.commit)
            with self.slot.prepared() as workspace:
                undo = self._undoing(workspace)
                passes = self._pass_gates(merge, undo)
                self._compare(undo, self._figures.get(merge.base, []))
        controls = tuple(self._control(criterion, merge.commit) for criterion in self._controlled())
        commit, gates = merge.commit, tuple(passes)
        intent = facts.Intent(
            task=self._id, commit=commit, contract=contract, gates=gates, controls=controls
        )
        self._gates.check()
        return self._review(merge, intent) if merge.changed else intent

    def _controlled(self) -> list[str]:
        return [need.subject for need in self._ledger.needs(self._id) if need.kind == "control"]

    def _awaits_reviewer(self, merge: Merge) -> bool:
        wanted = self._plan.settings.review.by_lane or self._task.rule.protocol_change
        return bool(wanted and merge.changed and self._task.review.cleared_by_lane != merge.work)

    def _review(
        self, merge: Merge, intent: facts.Intent
    ) -> facts.Intent | facts.Proposed | facts.Reviewed:
        """Return the intent if its review is clean, which then holds on a later head too."""
        assert merge.work is not None
        task, review = self._task, self._plan.settings.review
        if review.command and task.review.cleared_by_command != merge.work:
            commits = merge.base, merge.work, merge.commit
            verdict = review_by_command(self.slot, review.command, *commits)
            if verdict.state != "clean":
                return verdict
            task.review.cleared_by_command = merge.work
            self.findings.append(verdict)
        if self._awaits_reviewer(merge):
            return facts.Proposed(task=task.id, base=merge.base, work=merge.work, intent=intent)
        reviewed = review.command or review.by_lane or task.rule.protocol_change
        if not reviewed and not (task.review.verdict and task.review.verdict.state == "missing"):
            task.review.verdict = facts.Reviewed(task=task.id, state="missing", work=merge.work)
            self.findings.append(task.review.verdict)
        return intent

    def _take_baseline(self, head: str) -> None:
        """Run the gates once without the task's work, and measure the numbers on each new head."""
        task = self._task
        first = task.landing.baseline is None and task.attempts > 0
        if not (first or self._comparisons) or head in self._figures:
            return
        made, passed = list[str](), list[str]()
        self.slot.at(head)
        try:
            with self.slot.prepared() as workspace:
                made, undo = self._made_by_setup(workspace), self._undoing(workspace)
                runs_gates = first and not task.rule.gates_first
                gates = self._plan.contract.gates(self._id) if runs_gates else []
                controlled = self._controlled()
                gates = [gate for gate in gates if gate[0] not in controlled]
                runs = self._gates.in_turn(self.slot, undo, gates)
                passed = [result.command for result, _ in runs if result.counts]
                figures = [self._measure(each, undo) for each in self._comparisons]
        except SetupFailed as failure:
            # The task may be the one that makes `setup` work.
            figures = [Measurement(None, "setup failed", failure.log)] * len(self._comparisons)
        self._gates.check()
        if first:
            task.landing.baseline = facts.Baseline(
                task=self._id, commit=head, passed=tuple(passed), made=tuple(made)
            )
            self.findings.append(task.landing.baseline)
        self._figures[head] = figures

    def _undoing(self, workspace: CheckWorkspace) -> Callable[[], None]:
        """Return a function that resets the workspace. It does nothing if only one command runs."""
        several = len(self._plan.contract.gates(self._id)) > 1 or self._comparisons
        return workspace.remember() if several else lambda: None

    def _made_by_setup(self, workspace: CheckWorkspace) -> list[str]:
        if not self._plan.settings.setup:
            return []
        surface = self._plan.contract.surface(self._id)
        strays = outside(workspace.untracked(), surface)
        return [path for path in strays if len(outside(surface, [path])) == len(surface)][:100]

    def _pass_gates(self, merge: Merge, undo: Callable[[], None]) -> list[str]:
        passes, gates = [], self._plan.contract.gates(self._id)
        for result, run in self._gates.in_turn(self.slot, undo, gates):
            if not result.counts:
                self._reject_for(merge, result, run)
            passes.append(run.log)
        if self._lacks_change(merge):
            self._reject_for(merge, None, None)
        return passes

    def _reject_for(self, merge: Merge, result: GateResult | None, run: GateRun | None) -> NoReturn:
        self._gates.check()
        lacks_change, unseen = self._lacks_change(merge), self._unseen()
        reason = verdicts.rejection(result, lacks_change=lacks_change, unseen=unseen)
        # A vacuous run stays off the record, where a pass would complete the task.
        raise Rejection(reason, run.log if run else None, None if run and run.passed else run)

    def _unseen(self) -> str:
        lane, work = self._workspaces.lane(self._id), self._work
        return lane.unseen_by_checks(work.tree, self.slot.path) if work else ""

    def _lacks_change(self, merge: Merge) -> bool:
        if merge.changed:
            return False
        contract, git = self._plan.contract, self._workspaces.git
        exempt = not contract.gates(self._id) or is_records_only(contract.surface(self._id))
        return verdicts.owes_change(
            self._task,
            may_change_nothing=exempt or self._settings.may_change_nothing,
            has_landed=any(git.contains(merge.base, each) for each in self._task.landing.intended),
        )

    def _compare(self, undo: Callable[[], None], figures: list[Measurement]) -> None:
        for comparison, before in zip(self._comparisons, figures, strict=True):
            name = comparison.label
            if before.value is None:
                raise Undecidable(
                    f"{name} cannot be measured before the task: {before.problem} ({before.log})"
                )
            after = self._measure(comparison, undo)
            if after.value is None:
                raise Rejection(f"{name} cannot be measured: {after.problem}", after.log)
            old, new = before.value, after.value
            self.findings.append(facts.Measured(task=self._id, name=name, before=old, after=new))
            if not verdicts.is_within(old, new, comparison.better, comparison.tolerance):
                change = f"{name} went from {old:.10g} to {new:.10g}"
                raise Rejection(f"{change}, and {comparison.rule}", after.log)

    def _measure(self, comparison: Comparison, undo: Callable[[], None]) -> Measurement:
        # What a gate rewrote does not land, so it must not be measured.
        undo()
        self._gates.check()
        return measure(self.slot.commands, comparison)

    def _control(self, criterion: str, commit: str) -> tuple[str, str, str]:
        self._gates.check()
        self.slot.at(commit)
        slots = {self.slot.commands.folder: self.slot}

        @contextmanager
        def old_tree(revision: str) -> Iterator[Path]:
            with self.slot.another() as other:
                other.at(revision)
                slots[other.commands.folder] = other
                yield other.commands.folder

        def shell(command: str, *, cwd: Path, env: object, **rest: Any) -> int | None:
            commands = slots[cwd].commands
            return commands.runner.run(command, cwd=cwd, env=commands.env, **rest)

        run = self._ledger.run_control(
            self._id,
            criterion,
            cwd=self.slot.commands.folder,
            timeout=self.slot.commands.timeout,
            around=lambda folder: slots[folder].prepared(),
            old_tree=old_tree,
            shell=shell,
        )
        if not run.passed:
            check = dict(self._plan.contract.gates(self._id)).get(criterion, criterion)
            reason = f"the gate `{check}` must fail before this task and pass after it"
            raise Rejection(f"{reason}, but its control was {run.verdict}", run.log, run)
        return criterion, run.verdict, run.log
