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
from orchestrator.lead.checkouts.check_slots import CheckSlot, CheckSlots
from orchestrator.lead.checkouts.task_commands import Rejection
from orchestrator.lead.desk import EXPECTED_ERRORS, Desk, Emit
from orchestrator.lead.landing.proof import Proof, Undecidable
from orchestrator.lead.landing.train import Car, Derailed, Train
from orchestrator.plan.live_contract import LiveContract
from orchestrator.system.branches import in_use_at
from orchestrator.system.git import GitError
from orchestrator.system.waiting import in_thread


class Landing:
    def __init__(self, desk: Desk, outline: LiveContract) -> None:
        self._desk, self._workspaces, self._outline = desk, desk.workspaces, outline
        self._layout, self._ledger, self._fence = desk.layout, desk.ledger, desk.fence
        self._git = desk.workspaces.git
        self._dispatching = threading.Lock()
        self._scratches = CheckSlots(desk)
        self._train = Train(desk.workspaces.head, desk.fence.marker)

    async def land(self, subject: Task, emit: Emit) -> facts.Fact:
        intent = subject.intent
        with self._scratches.taken() as scratch:
            while True:
                if intent is None or not await in_thread(partial(self._is_on_branch, intent)):
                    outcome = await self._ride(subject, intent, scratch, emit)
                    if not isinstance(outcome, facts.Intent):
                        return outcome
                    intent = outcome
                if closing := await in_thread(partial(self._close, subject, intent, scratch)):
                    return closing
                intent = None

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
            work = self._workspaces.last_checkpoint(task)
            base = work.start if work else self._workspaces.head()
            fingerprint = {"revision": base, "dirty": ""}
            self._fence.write(lambda: self._ledger.start(task, fingerprint=fingerprint))

    async def _ride(
        self, task: Task, earlier: facts.Intent | None, scratch: CheckSlot, emit: Emit
    ) -> facts.Fact:
        """An intent whose commit is now on the branch, or what kept the work off it."""
        if waiting := await in_thread(
            partial(self._before_moving, task.id, task.intent, not task.only_gates)
        ):
            return waiting
        # Checks that are no part of the contract, such as `review`, may have been amended too.
        earlier = earlier if earlier and earlier.epoch > task.amended_in else None
        proof = Proof(self._desk, self._outline, task, scratch)
        rejected = await in_thread(partial(self._prepare, task.id, proof))
        await _report(proof, emit)
        if rejected:
            return rejected
        with self._train.boarded() as car:
            while True:
                try:
                    outcome = await in_thread(partial(self._prove, task.id, proof, car, earlier))
                except Derailed:
                    continue
                await _report(proof, emit)
                if not isinstance(outcome, facts.Intent):
                    return outcome
                is_new = outcome is not earlier
                if is_new or await in_thread(partial(self._overtaken, outcome, car)):
                    await emit(Noted(outcome))
                    task.intended.append(outcome.commit)
                if moved := await in_thread(partial(self._move, outcome, car)):
                    return moved
                earlier = None

    def _prepare(self, task: str, proof: Proof) -> facts.Rejected | None:
        self.start(task)
        try:
            proof.prepare()
        except Rejection as rejection:
            return self._rejected(task, rejection)
        return None

    def _prove(self, task: str, proof: Proof, car: Car, earlier: facts.Intent | None) -> facts.Fact:
        """It returns at the front of the train, so the outcome is about the branch as it is."""
        base = car.depart()
        outcome: facts.Fact | Rejection
        try:
            fits = earlier and self._fits(earlier, base)
            outcome = earlier if earlier and fits else proof.run(car, base)
        except Rejection as rejection:
            outcome = rejection
        except Undecidable as error:
            outcome = facts.Blocked(task=task, escalation="C4", needs=self._desk.redact(str(error)))
        except EXPECTED_ERRORS:
            # It too may come of the work ahead, or of a gate that was ended.
            car.offer(None)
            car.arrive()
            raise
        car.offer(outcome.commit if isinstance(outcome, facts.Intent) else None)
        car.arrive()
        proof.findings += self._moved_by_others(base)
        return self._rejected(task, outcome) if isinstance(outcome, Rejection) else outcome

    def _fits(self, intent: facts.Intent, head: str) -> bool:
        amended = intent.contract != self._ledger.contract_id
        return not amended and self._git.contains(intent.commit, head)

    def _overtaken(self, intent: facts.Intent, car: Car) -> bool:
        """By a landing that changed nothing. What is delivered is the latest intent that landed."""
        intents = (fact for fact in self._desk.records.history() if isinstance(fact, facts.Intent))
        return any(each.commit == car.base and each.at > intent.at for each in intents)

    def _rejected(self, task: str, rejection: Rejection) -> facts.Rejected:
        if isinstance(run := rejection.run, ControlRun):
            self._fence.write(partial(self._ledger.record_control, run))
        elif run:
            self._fence.write(partial(self._ledger.record_gate, run))
        reason = self._desk.redact(rejection.reason)
        return facts.Rejected(task=task, reason=reason, log=rejection.log)

    def _holds(self) -> list[Need]:
        return self._desk.records.holds(self._desk.abilities)

    def _needs(self, task: str) -> list[Need]:
        needs = self._ledger.needs(task)
        self._desk.records.lead_status()  # Reads on, for `others`.
        return [*needs, *self._desk.records.others.needs(task, needs, self._git)]

    def _is_on_branch(self, intent: facts.Intent | None) -> bool:
        return bool(intent and self._git.contains(self._workspaces.head(), intent.commit))

    def _before_moving(
        self, task: str, intent: facts.Intent | None, moves: bool = True
    ) -> facts.Waiting | None:
        needs = (n for n in self._needs(task) if n.blocks == "start" or n.kind == "gate")
        waiting = _waiting_for(task, needs)
        if moves and not waiting and (place := in_use_at(self._git, self._layout.branch)):
            detach = shlex.join(["git", "-C", place, "switch", "--detach"])
            reason = (
                f"{self._layout.branch} is checked out, or is being rebased or bisected; finish "
                f"that and switch to another branch, or run: {detach}"
            )
            waiting = facts.Waiting(task=task, reason=reason, for_developer=True)
        return None if waiting is None or self._is_on_branch(intent) else waiting

    def _before_completing(self, task: str) -> facts.Waiting | None:
        needs = self._ledger.needs(task, revision=self._layout.branch)
        return _waiting_for(task, (need for need in needs if need.kind != "control"))

    def _moved_by_others(self, head: str) -> list[facts.Warned]:
        history = reversed(self._desk.records.history())
        intended = (fact.commit for fact in history if isinstance(fact, facts.Intent))
        if head == self._layout.base or head in intended:
            return []
        branch = self._layout.branch
        return [facts.Warned(text=f"someone else moved {branch} to {head[:10]}, past the gates")]

    def _move(self, intent: facts.Intent, car: Car) -> facts.Intent | facts.Waiting | None:
        """None if the branch or the contract has moved on, so that the gates must run again."""
        moves = intent.commit != car.base
        if waiting := self._before_moving(intent.task, intent, moves):
            return waiting
        if moves and intent.contract != self._ledger.contract_id:
            return None
        try:
            if tenure := self._fence.tenure:
                # The remote first, as it is what a lead on another host finds.
                tenure.remote.land(self._git, tenure.epoch, intent.commit)
            if moves:
                self._fence.move_refs(
                    f"update refs/heads/{self._layout.branch} {intent.commit} {car.base}",
                    *self._workspaces.updates_for_landing(intent.task, intent.commit),
                )
        except GitError:
            if self._workspaces.head() != car.base:
                return None
            raise
        car.landed()
        return intent

    def _close(self, subject: Task, intent: facts.Intent, scratch: CheckSlot) -> facts.Fact | None:
        """None if the contract has moved on, so that the gates must run again."""
        task = intent.task
        # In DWP a pass alone completes a task, so passes are recorded only now.
        try:
            for log in intent.gates:
                run = self._ledger.load_gate_run(log)
                self._fence.write(partial(self._ledger.record_gate, run))
            for control in intent.controls:
                self._fence.write(partial(self._ledger.record_control, ControlRun(task, *control)))
        except Refused:
            # No gate could run either, if what is missing is an approval.
            return self._before_completing(task)
        if waiting := self._before_completing(task):
            return waiting
        if obstacles := self._ledger.obstacles(task):
            if intent.contract != self._ledger.contract_id:
                return None
            raise CommandError(f"the ledger does not count it as complete: {obstacles[0]}")
        self._fence.write(lambda: self._ledger.complete(task))
        kept = None
        with suppress(*EXPECTED_ERRORS):
            if (review := self._workspaces.for_review(task)).path.exists():
                self._workspaces.discard(review)
            made = subject.baseline.made if subject.baseline else ()
            kept = self._workspaces.remove_if_landed(task, made, scratch.path)
        return facts.Landed(task=task, commit=intent.commit, kept=kept)


async def _report(proof: Proof, emit: Emit) -> None:
    while proof.findings:
        await emit(Noted(proof.findings.pop(0)))


def _waiting_for(task: str, needs: Iterable[Need]) -> facts.Waiting | None:
    for need in needs:
        reason = f"{need.reason}; run: {need.command}"
        return facts.Waiting(task=task, reason=reason, for_developer=True)
    return None
