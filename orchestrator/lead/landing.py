"""When a task may start and land, and moving the plan's branch to what was proved."""

import shlex
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from ledger import ControlRun, Need, Refused
from orchestrator.core import facts
from orchestrator.core.events import Noted
from orchestrator.core.tasks import Task
from orchestrator.errors import CommandError
from orchestrator.lead.desk import TROUBLE, Desk, Emit
from orchestrator.lead.outline import Outline
from orchestrator.lead.proof import Proof, Undecidable
from orchestrator.lead.workbench import Rejection
from orchestrator.lead.worktrees import Worktrees
from orchestrator.system.git import GitError
from orchestrator.system.waiting import in_thread


class Landing:
    def __init__(self, desk: Desk, worktrees: Worktrees, outline: Outline) -> None:
        self._desk, self._worktrees, self._outline = desk, worktrees, outline
        self._layout, self._ledger, self._fence = desk.layout, desk.ledger, desk.fence
        self._git = worktrees.git
        self._dispatching = threading.Lock()

    async def land(self, subject: Task, emit: Emit) -> facts.Fact:
        task, intent = subject.id, subject.intent
        if intent and intent.epoch <= subject.amended_in:
            # Checks that are no part of the contract, such as `review`, may have changed too.
            moved = await in_thread(partial(self._is_on_branch, intent))
            intent = intent if moved else None
        while True:
            if waiting := await in_thread(partial(self._before_moving, task, intent)):
                return waiting
            if intent and (outcome := await in_thread(partial(self._carry_out, subject, intent))):
                return outcome
            if warning := await in_thread(self._moved_by_others):
                await emit(Noted(warning))
            await in_thread(partial(self.start, task))
            *findings, outcome = await in_thread(partial(self._prove, subject))
            for finding in findings:
                await emit(Noted(finding))
            if not isinstance(outcome, facts.Intent):
                return outcome
            await emit(Noted(intent := outcome))
            subject.intended.append(intent.commit)

    def before_launch(self, task: str) -> facts.Waiting | None:
        holds, needs = self._holds(), self._needs(task)
        return _waiting_for(task, [*holds, *(need for need in needs if need.blocks == "start")])

    def count_dispatch(self, task: str) -> facts.Waiting | None:
        """DWP counts dispatches by `selection` events. The one that passes the limit is held."""
        abilities = self._desk.abilities
        if not any(limit.enforced and not limit.meter for limit in self._ledger.limits(abilities)):
            return None
        with self._dispatching:
            if not self._holds():
                selection = {"task": task, "priority_boost": False}
                self._fence.write(lambda: self._ledger.append("selection", selection))
            return _waiting_for(task, self._holds())

    def recheck(self, task: str, landing: bool, intent: facts.Intent | None) -> facts.Waiting:
        if not landing:
            waiting = self.before_launch(task)
        elif self._is_on_branch(intent):
            waiting = self._before_completing(task)
        else:
            waiting = self._before_moving(task, intent)
        return waiting or facts.Waiting(task=task)

    def start(self, task: str) -> None:
        """Controls later compare with the revision that the task's work began from."""
        if not self._ledger.started(task):
            head = self._worktrees.head()
            base = self._git("merge-base", head, self._worktrees.tip(task) or head)
            fingerprint = {"revision": base, "dirty": ""}
            self._fence.write(lambda: self._ledger.start(task, fingerprint=fingerprint))

    def _prove(self, task: Task) -> list[facts.Fact]:
        """What was found on the way, and then the outcome."""
        proof, redact = Proof(self._desk, self._worktrees, self._outline, task), self._desk.redact
        outcome: facts.Fact
        try:
            outcome = proof.run()
        except Rejection as rejection:
            outcome = facts.Rejected(
                task=task.id, reason=redact(rejection.reason), log=rejection.log
            )
        except Undecidable as error:
            outcome = facts.Blocked(task=task.id, escalation="C4", needs=redact(str(error)))
        return [*proof.findings, outcome]

    def _holds(self) -> list[Need]:
        return self._desk.records.holds(self._desk.abilities)

    def _needs(self, task: str) -> list[Need]:
        needs = self._ledger.needs(task)
        self._desk.records.seat()  # Reads on, for `others`.
        return [*needs, *self._desk.records.others.needs(task, needs, self._git)]

    def _is_on_branch(self, intent: facts.Intent | None) -> bool:
        return bool(intent and self._git.contains(self._worktrees.head(), intent.commit))

    def _before_moving(self, task: str, intent: facts.Intent | None) -> facts.Waiting | None:
        needs = (n for n in self._needs(task) if n.blocks == "start" or n.kind == "gate")
        waiting = _waiting_for(task, needs)
        if not waiting and (place := self._worktrees.checked_out_at(task)):
            detach = shlex.join(["git", "-C", place, "switch", "--detach"])
            reason = (
                f"{self._layout.branch} is checked out; switch to another branch, or run: {detach}"
            )
            waiting = facts.Waiting(task=task, reason=reason, for_developer=True)
        return None if waiting is None or self._is_on_branch(intent) else waiting

    def _before_completing(self, task: str) -> facts.Waiting | None:
        needs = self._ledger.needs(task, revision=self._layout.branch)
        return _waiting_for(task, (need for need in needs if need.kind != "control"))

    def _moved_by_others(self) -> facts.Warned | None:
        head, history = self._worktrees.head(), reversed(self._desk.records.history())
        intended = (fact.commit for fact in history if isinstance(fact, facts.Intent))
        if head == self._layout.base or head in intended:
            return None
        branch = self._layout.branch
        return facts.Warned(text=f"someone else moved {branch} to {head[:10]}, past the gates")

    def _carry_out(self, subject: Task, intent: facts.Intent) -> facts.Fact | None:
        """None if the branch or the contract has moved on, so that the gates must run again."""
        task, head = intent.task, self._worktrees.head()
        if not self._git.contains(head, intent.commit):
            amended = intent.contract != self._ledger.contract_id
            if amended or not self._git.contains(intent.commit, head):
                return None
            try:
                self._fence.move_refs(
                    f"update refs/heads/{self._layout.branch} {intent.commit} {head}"
                )
            except GitError:
                if self._worktrees.head() != head:
                    return None
                raise
        # In DWP a pass alone completes a task, so passes are recorded only now.
        try:
            for log in intent.gates:
                run = self._ledger.load_gate_run(log)
                self._fence.write(partial(self._ledger.record_gate, run))
            for control in intent.controls:
                self._fence.write(partial(self._ledger.record_control, ControlRun(task, *control)))
        except Refused:
            return None
        if waiting := self._before_completing(task):
            return waiting
        if obstacles := self._ledger.obstacles(task):
            if intent.contract != self._ledger.contract_id:
                return None
            raise CommandError(f"the ledger does not count it as complete: {obstacles[0]}")
        self._fence.write(lambda: self._ledger.complete(task))
        kept = None
        with suppress(*TROUBLE):
            if self._layout.worktree(task, review=True).exists():
                self._worktrees.remove_review(task)
            made = subject.baseline.made if subject.baseline else ()
            kept = self._worktrees.remove_if_landed(task, made)
        return facts.Landed(task=task, commit=intent.commit, kept=kept)


def _waiting_for(task: str, needs: Iterable[Need]) -> facts.Waiting | None:
    for need in needs:
        reason = f"{need.reason}; run: {need.command}"
        return facts.Waiting(task=task, reason=reason, for_developer=True)
    return None
