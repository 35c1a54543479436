"""Writes, accepts and finds handoff packets, for a lane or for someone outside the swarm."""

import json
import os
from pathlib import Path
from typing import Any

import handoff
from handoff.secrets import find_secret
from orchestrator.app.caller import lane_address, lane_attempt
from orchestrator.core.reports import HANDOFF_REASONS
from orchestrator.errors import BadInput, CommandError, NotAllowed
from orchestrator.mail.mailbox import NOTES, Mailbox
from orchestrator.mail.spool import spool_of_caller
from orchestrator.plan.finding import find_plan, named_plan
from orchestrator.plan.layout import task_id
from orchestrator.system.files import write_json

NOTES_LIMIT = 256 * 1024


def write(plan: Path | None, fields: dict[str, Any], pane: str | None, *, cross_host: bool) -> Path:
    """Write a packet, or in a lane only the notes for one, and return the file."""
    if lane_address():
        return _leave_notes(plan, fields)
    if address := pane or os.environ.get("HERDR_PANE_ID"):
        fields.setdefault("from", {"pane": address})
    folder = _folder(plan)
    return handoff.write_packet(folder, Path.cwd(), fields, cross_host=cross_host, env=os.environ)


def accept(
    plan: Path | None, packet: Path | None, task: str | None, pane: str | None, by: str | None
) -> str:
    """Accept a packet, and return the outcome. A lane's packet was accepted by the lead."""
    if lane_address():
        own = os.environ.get("SWARMLEAD_PACKET")
        if not own or handoff.accepted_by(Path(own)) != lane_address():
            raise NotAllowed("the lead accepts packets for its lanes, and this one has none")
        return f"{own} was accepted for this lane before it started"
    folder, address = _folder(plan), pane or os.environ.get("HERDR_PANE_ID") or by or ""
    name, here = _task_as_in_packets(folder, task), Path.cwd()
    accepted = handoff.accept_packet(folder, here, pane=address, packet=packet, task=name, by=by)
    return f"accepted the packet of {accepted.task}; run every gate again"


def newest(plan: Path | None, task: str | None, *, pending: bool) -> Path:
    folder = _folder(plan)
    own_task = lane_address() and os.environ.get("SWARMLEAD_TASK")
    name = _task_as_in_packets(folder, task) or own_task
    if found := (handoff.pending_packets if pending else handoff.all_packets)(folder, name):
        return found[-1]
    raise CommandError(f"there is no {'pending ' if pending else ''}packet")


def _leave_notes(plan: Path | None, fields: dict[str, Any]) -> Path:
    """Save the lane's notes. The lead makes a packet of them once the lane has stopped."""
    layout, address = find_plan(plan), lane_address() or ""
    task, reason = layout.task_at(address), fields.get("reason")
    if task is None or task_id(str(fields.get("task", task))) != task:
        raise NotAllowed("a lane can hand off only its own task")
    if reason not in (None, *HANDOFF_REASONS):
        raise BadInput(f"{reason!r} is no reason to hand off; use {', '.join(HANDOFF_REASONS)}")
    notes = {name: fields[name] for name in NOTES if name in fields}
    for name, value in notes.items():
        if not isinstance(value, str if name == "step" else list):
            raise BadInput(f"`{name}` should be {'a string' if name == 'step' else 'a list'}")
    if not notes.get("next"):
        raise BadInput('say what comes next, with --next "..."')
    text = json.dumps(notes, ensure_ascii=False)
    if len(text) > NOTES_LIMIT:
        raise BadInput(f"the notes are over {NOTES_LIMIT} characters; keep details in a file")
    if kind := find_secret(text, os.environ):
        raise NotAllowed(f"the notes hold {kind}, so nothing was written; say where that is kept")
    path = Mailbox(layout.mail, task).notes_file(lane_attempt() or 0)
    write_json(path, notes)
    report = f"handoff {path} ({reason})" if reason else f"handoff {path}"
    spool_of_caller(layout.mail).post("notice", sender=address, to="lead", text=report)
    return path


def _folder(plan: Path | None) -> Path:
    """Return the plan's folder. A named one need not be a plan that swarmlead runs."""
    return named_plan(plan) or find_plan().folder


def _task_as_in_packets(folder: Path, task: str | None) -> str | None:
    return task and (task if handoff.all_packets(folder, task) else task_id(task))
