"""Writes and accepts packets: for a lane whose processes are gone, and for the next lead."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from capacity import Account, capacity_line
from handoff import CheckoutFacts, HandoffError, Mismatch, accept_packet, accepted_by, write_packet
from orchestrator.core import facts, pool
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.core.tasks import Handoff
from orchestrator.lead.lane_services import LaneServices
from orchestrator.mail.mailbox import NOTES, Mailbox
from orchestrator.model.mail import LEAD
from orchestrator.system.files import read_json
from orchestrator.system.git import GitError

Fields = dict[str, object]

_NO_NOTES: Fields = {
    "not_verified": ["The author left no notes, so what it meant to do next is not known."],
    "next": ["Compare the worktree with the task, and finish what is missing."],
}
_DECISIONS_KEPT = 50


def lane_fields(state: State, handoff: Handoff) -> Fields:
    author = handoff.author
    asks = [ask for ask in state.open_asks.values() if author.task in (ask.sender_task, *ask.to)]
    return {
        **_heading(state, author.address, account_named(author.account)),
        "task": author.task,
        "reason": handoff.reason,
        "open_asks": [_ask(ask) for ask in asks],
    }


def lead_fields(state: State) -> Fields:
    assert state.lead is not None
    tasks = state.tasks.values()
    landing = [name for name in state.rules.rank if state.tasks[name].phase == "landing"]
    reports = [each.message for each in state.deliveries if each.mailbox == LEAD]
    decisions = [f"{m.sender_task or m.sender}: {m.text}" for m in reports if m.kind == "notice"]
    answers = ((t.id, a) for t in tasks for a in t.steering.answers if not a.relayed_by)
    decisions += [f"answer for {name}: {answer.text}" for name, answer in answers]
    return {
        **_heading(state, state.lead.address, pool.lead_account(state)),
        "task": LEAD,
        "reason": "lead_handover",
        "lanes": [
            {"address": lane.launch.address, "task": task.id, "account": lane.launch.account}
            for task, lane in state.lanes()
        ],
        "open_asks": [_ask(ask) for ask in state.open_asks.values()],
        "done": [task.id for task in tasks if task.phase == "done"],
        "decisions": [text[:2000] for text in decisions[-_DECISIONS_KEPT:]],
        "next": ["Check each lane again.", *(f"Land {name}." for name in landing)],
    }


class Packets:
    def __init__(self, local: LaneServices) -> None:
        self._plan, self._layout, self._fence = local.plan, local.plan.layout, local.fence
        self._environment, self._workspaces = local.environment, local.workspaces

    def write_for_lane(self, author: facts.Launch, fields: Fields) -> facts.Packet:
        checkout, tree = self._facts_of(author.task)
        try:
            notes = read_json(Mailbox(self._layout.mail, author.task).notes_file(author.attempt))
            known = {name: notes[name] for name in NOTES if notes.get(name)}
            path = self._write(checkout, {"next": _NO_NOTES["next"], **known, **fields})
        except (HandoffError, ValueError, AttributeError):
            # The notes are missing or unusable. The work is handed on all the same.
            path = self._write(checkout, {**_NO_NOTES, **fields})
        return facts.Packet(task=author.task, path=path, tree=tree)

    def write_for_lead(self, fields: Fields) -> str:
        return self._write(self._layout.repo, fields)

    def accept(self, launch: facts.Launch, packet: str) -> facts.Accepted | facts.Mismatch:
        plan, path = self._layout.folder, self._layout.folder / packet
        try:
            if accepted_by(path) != launch.address:
                checkout, _ = self._facts_of(launch.task)
                with self._fence.held():
                    pane, live = launch.address, self._plan.ledger.contract_id
                    accept_packet(plan, checkout, pane=pane, packet=path, contract_id=live)
        except Mismatch as mismatch:
            return facts.Mismatch(path=packet, differences=mismatch.differences)
        except HandoffError as error:
            return facts.Mismatch(path=packet, differences=(str(error),))
        return facts.Accepted(task=launch.task, path=packet, by=launch.address)

    def _facts_of(self, task: str) -> tuple[CheckoutFacts, str]:
        """Return the facts for a packet, and the tree of the work."""
        layout, workspaces = self._layout, self._workspaces
        workspaces.ensure(task)
        try:
            work = workspaces.checkpoint(task)
        except GitError:
            # If git cannot add some file, the last checkpoint is used and the successor mends it.
            work = workspaces.last_checkpoint(task)
        assert work is not None
        head, changes, pushed = workspaces.git_status(task, work)
        checkout = CheckoutFacts(
            repo=layout.repo.name,
            checkout=str(layout.worktree(task)),
            branch=layout.task_branch(task),
            head=head,
            pushed=pushed,
            dirty=tuple(sorted(os.fsencode(c.path).decode(errors="replace") for c in changes)),
        )
        return checkout, work.tree

    def _write(self, checkout: Path | CheckoutFacts, fields: Mapping[str, object]) -> str:
        folder, contract_id = self._layout.folder, self._plan.ledger.contract_id
        cleaned = {name: self._redacted(value) for name, value in fields.items()}
        with self._fence.held():
            path = write_packet(folder, checkout, cleaned, contract_id=contract_id)
        return str(path.relative_to(folder))

    def _redacted(self, value: object) -> object:
        if not isinstance(value, list):
            return value
        return [self._environment.redact(each) if isinstance(each, str) else each for each in value]


def _heading(state: State, address: str, account: Account | None) -> Fields:
    author = {"pane": address}
    if account:
        line = capacity_line(pool.standing(state, account, time.time()), account.profile)
        author |= {"agent": account.agent, "vendor": account.vendor, "profile": account.profile}
        author["capacity"] = line.removeprefix("capacity=")
    return {"from": author, "lead": state.lead and state.lead.address, "epoch": state.epoch}


def _ask(ask: facts.Message) -> str:
    return f"{ask.id} from {ask.sender_task or ask.sender} to {ask.to[0]}: {ask.text[:1000]}"
