"""Asks the ledger whether a task may start, land and complete, and records that it has."""

import shlex
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ledger import ControlRun, Need
from ledger.errors import Refused
from ledger.text import command
from orchestrator.core import facts
from orchestrator.core.tasks import Task
from orchestrator.errors import CommandError
from orchestrator.lead.checks.task_commands import Rejection
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.plan import boxes, security_review
from orchestrator.plan.task_files import Results
from orchestrator.system.git import in_use_at
from orchestrator.system.machine import low_on_disk
from orchestrator.workspace.pool import is_opened


class TaskProgress:
    def __init__(self, local: LaneServices) -> None:
        self._plan, self._fence, self._environment = local.plan, local.fence, local.environment
        self._layout, self._ledger = local.plan.layout, local.plan.ledger
        self._workspaces, self._git = local.workspaces, local.workspaces.git
        self._dispatching = threading.Lock()

    def before_launch(self, task: str) -> facts.Waiting | None:
        if no_room := self._low_disk(task):
            return no_room
        if is_opened(self._layout, task):
            reason = "you have its workspace open; leave that shell, or run `swarmlead land` there"
            return facts.Waiting(task=task, reason=reason, for_developer=True)
        holds, needs = self._plan.holds(), self._needs(task)
        return _waiting_for(task, [*holds, *(need for need in needs if need.blocks == "start")])

    def count_dispatch(self, task: str) -> facts.Waiting | None:
        """Count a launch against DWP's limits, and return what it waits for if one is passed."""
        abilities = self._plan.abilities
        if not any(limit.enforced and not limit.meter for limit in self._ledger.limits(abilities)):
            return None
        with self._dispatching:
            if not self._plan.holds():
                selection = {"task": task, "priority_boost": False}
                self._fence.write(self._ledger.append, "selection", selection)
            return _waiting_for(task, self._plan.holds())

    def recheck(self, task: str, landing: bool, intent: facts.Intent | None) -> facts.Waiting:
        if not landing:
            waiting = self.before_launch(task)
        elif intent and self.is_on_branch(intent):
            waiting = self._before_completing(intent)
        else:
            waiting = self.before_moving(task, intent)
        return waiting or facts.Waiting(task=task)

    def start(self, task: str, *, again: bool = False) -> None:
        """Mark the task as started, on the revision that its controls will compare with."""
        if again and self._ledger.status(task) == "completed":
            first = self._fence.write(self._ledger.start, task).get("fingerprint")
            self._fence.write(self._ledger.start, task, fingerprint=first, restart=True)
        elif not self._ledger.started(task):
            work = self._workspaces.last_checkpoint(task)
            base = work.start if work else self._workspaces.head()
            fingerprint = {"revision": base, "dirty": ""}
            self._fence.write(self._ledger.start, task, fingerprint=fingerprint)
            if self._plan.settings.plan:
                self._fence.write(self._ledger.update_progress, f"Wait for the lane of {task}")

    def before_moving(
        self, task: str, intent: facts.Intent | None, moves: bool = True
    ) -> facts.Waiting | None:
        needs = (n for n in self._needs(task) if n.blocks == "start" or n.kind == "gate")
        waiting = _waiting_for(task, needs) or self._low_disk(task)
        if moves and not waiting and (place := in_use_at(self._git, self._layout.branch)):
            detach = shlex.join(["git", "-C", place, "switch", "--detach"])
            reason = (
                f"{self._layout.branch} is checked out, or is being rebased or bisected; finish "
                f"that and switch to another branch, or run: {detach}"
            )
            waiting = facts.Waiting(task=task, reason=reason, for_developer=True)
        return None if waiting is None or self.is_on_branch(intent) else waiting

    def _low_disk(self, task: str) -> facts.Waiting | None:
        least = self._plan.settings.min_free_gb
        if (folder := low_on_disk([self._layout.home, self._layout.repo], least)) is None:
            return None
        reason = (
            f"the disk of {folder} has less than {least:g} GB free; make room there, or lower "
            "`min_free_gb` and run `swarmlead apply`"
        )
        return facts.Waiting(task=task, reason=reason, for_developer=True)

    def _before_completing(self, intent: facts.Intent) -> facts.Waiting | None:
        needs = self._ledger.needs(intent.task, revision=self._layout.branch)
        waiting = _waiting_for(intent.task, (need for need in needs if need.kind != "control"))
        return waiting or self._lacks_signoff(intent)

    def _lacks_signoff(self, intent: facts.Intent) -> facts.Waiting | None:
        task = intent.task
        is_shown = intent.verified or self._plan.contract.live.tasks[task].get("gate_intent")
        if is_shown or self._ledger.status(task) == "completed":
            return None
        words = ("--task", task, "--evidence-path", "contract.json", "--authority", "developer")
        sign = command(self._layout.folder, "signoff", *words)
        reason = f"{task} has no gate, proof or review, and needs a sign-off; run: {sign}"
        return facts.Waiting(task=task, reason=reason, for_developer=True)

    def moved_by_others(self, head: str) -> list[facts.Warned]:
        history = reversed(self._plan.records.history())
        intended = (fact.commit for fact in history if isinstance(fact, facts.Intent))
        if head == self._layout.base or head in intended:
            return []
        branch = self._layout.branch
        return [facts.Warned(text=f"someone else moved {branch} to {head[:10]}, past the gates")]

    def reject(self, task: str, rejection: Rejection) -> facts.Rejected:
        if isinstance(run := rejection.run, ControlRun):
            self._fence.write(self._ledger.record_control, run)
        elif run:
            self._fence.write(self._ledger.record_gate, run)
        reason = self._environment.redact(rejection.reason)
        return facts.Rejected(
            task=task,
            reason=reason,
            log=rejection.log,
            waivable=rejection.waivable,
            unsteady=rejection.unsteady,
            tests=rejection.tests,
        )

    def complete(self, subject: Task, intent: facts.Intent, checked_in: Path) -> facts.Fact | None:
        """Return None if the contract has changed, so that the gates must run again."""
        task = intent.task
        self._write_files(subject, intent)
        self._record_invariants(intent)
        if waiting := _waiting_for(task, (n for n in self._needs(task) if n.kind == "consent")):
            return waiting
        # In DWP a pass alone completes a task, so passes are recorded only now.
        try:
            for log in intent.gates:
                run = self._ledger.load_gate_run(log)
                self._fence.write(self._ledger.record_gate, run)
            for control in intent.controls:
                self._fence.write(self._ledger.record_control, ControlRun(task, *control))
        except Refused:
            # No gate could run either, if what is missing is an approval.
            return self._before_completing(intent)
        if waiting := self._before_completing(intent):
            return waiting
        # A task without gates is complete only once the next step has said so.
        has_gates = self._plan.contract.live.tasks[task].get("gate_intent")
        if has_gates and (obstacles := self._ledger.obstacles(task)):
            if intent.contract != self._ledger.contract_id:
                return None
            raise CommandError(f"the ledger does not count it as complete: {obstacles[0]}")
        self._fence.write(self._ledger.complete, task)
        if self._plan.settings.plan:
            self._fence.write(boxes.tick, self._ledger, task)
            self._fence.write(Results(self._layout, task).forget_start)
            self._fence.write(self._ledger.update_progress, "See `swarmlead status`")
        kept = None
        with suppress(*EXPECTED_ERRORS):
            if (review := self._workspaces.for_review(task)).path.exists():
                self._workspaces.discard(review)
            made = subject.landing.baseline.made if subject.landing.baseline else ()
            kept = self._workspaces.remove_if_landed(task, made, checked_in)
        return facts.Landed(task=task, commit=intent.commit, kept=kept)

    def _write_files(self, subject: Task, intent: facts.Intent) -> None:
        results = Results(self._layout, intent.task)
        for file in self._workspaces.plan_copy.read(intent.results) if intent.results else ():
            self._fence.write(results.put, *file)
        if subject.rule.ends_plan:
            self._fence.write(security_review.write, self._layout.folder, subject, intent)

    def _record_invariants(self, intent: facts.Intent) -> None:
        """Record what agents have found. Only a person lifts a failure that is on record."""
        if not intent.invariants:
            return
        failed = {hold.subject for hold in self._ledger.holds() if hold.kind == "invariant"}
        due = {need.subject for need in self._ledger.needs(intent.task) if need.kind == "invariant"}
        for name in sorted((due - failed) & intent.invariants.keys()):
            record = partial(
                self._ledger.append,
                "observation",
                {"statement": f"{name}: pass"},
                actor_kind="agent",
                actor_identity=intent.invariants[name][:100],
                note=f"evaluated for {intent.task}",
            )
            self._fence.write(record)

    def _needs(self, task: str) -> list[Need]:
        needs = self._ledger.needs(task)
        self._plan.records.read_on()
        others = self._plan.records.others
        return [*others.without_ours(needs), *others.needs(task, needs, self._git)]

    def is_on_branch(self, intent: facts.Intent | None) -> bool:
        return bool(intent and self._git.contains(self._workspaces.head(), intent.commit))

    def can_reuse(self, intent: facts.Intent, base: str) -> bool:
        """Return whether the passes of an earlier intent still count on top of `base`."""
        same_checks = self._plan.contract.checks_as_in(intent.contract, intent.task)
        return same_checks and self._git.contains(intent.commit, base)


def _waiting_for(task: str, needs: Iterable[Need]) -> facts.Waiting | None:
    for need in needs:
        reason = f"{need.reason}; run: {need.command}"
        return facts.Waiting(task=task, reason=reason, for_developer=True)
    return None
