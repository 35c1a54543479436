"""`handoff write`, `accept` and `show`."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import handoff
from handoff.secrets import find_secret
from orchestrator.cli.caller import lane_address, lane_attempt
from orchestrator.cli.shared import JsonOption, PlanOption, say
from orchestrator.core.reports import HANDOFF_REASONS
from orchestrator.errors import BadInput, CommandError, NotAllowed
from orchestrator.lead.lanes.packets import NOTES
from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.outbox import spool_of_caller
from orchestrator.plan.finding import find_plan, named_plan
from orchestrator.plan.layout import task_id
from orchestrator.system.files import write_json

app = typer.Typer(help="Pass unfinished work on.", no_args_is_help=True, rich_markup_mode=None)

Notes = Annotated[list[str] | None, typer.Option(help="May be repeated.")]
Task = Annotated[str | None, typer.Option(help="The task; in a lane, its own.")]
Pane = Annotated[str | None, typer.Option(help="Your address; by default HERDR_PANE_ID.")]
PacketOption = Annotated[Path | None, typer.Option(help="A packet's file; by default the newest.")]

_NOTES_LIMIT = 256 * 1024


@app.command()
def write(
    plan: PlanOption = None,
    task: Task = None,
    reason: Annotated[str | None, typer.Option(help=", ".join(HANDOFF_REASONS))] = None,
    done: Notes = None,
    verified: Notes = None,
    not_verified: Notes = None,
    next_steps: Annotated[list[str] | None, typer.Option("--next", help="Required.")] = None,
    decision: Notes = None,
    source: Annotated[
        str | None, typer.Option("--json", metavar="FILE", help="Fields as JSON; - for stdin.")
    ] = None,
    pane: Pane = None,
    cross_host: Annotated[
        bool, typer.Option("--cross-host", help="Require committed and pushed work.")
    ] = False,
) -> None:
    """In a lane, leave notes for its packet and hand off. Elsewhere, write a packet."""
    flags = {"task": task, "reason": reason, "done": done, "verified": verified}
    flags |= {"not_verified": not_verified, "next": next_steps, "decisions": decision}
    fields = _read_fields(source) | {name: value for name, value in flags.items() if value}
    if lane_address():
        _leave_notes(plan, fields)
        return
    if address := pane or os.environ.get("HERDR_PANE_ID"):
        fields.setdefault("from", {"pane": address})
    with _exit_codes():
        path = handoff.write_packet(
            _folder(plan), Path.cwd(), fields, cross_host=cross_host, env=os.environ
        )
    say(str(path))


@app.command()
def accept(
    plan: PlanOption = None,
    packet: PacketOption = None,
    task: Task = None,
    pane: Pane = None,
    by: Annotated[str | None, typer.Option(help="Your name, for the record.")] = None,
) -> None:
    """Accept a packet, if this checkout is as it describes."""
    own = os.environ.get("SWARMLEAD_PACKET")
    with _exit_codes():
        if lane_address():
            if not own or handoff.accepted_by(Path(own)) != lane_address():
                raise NotAllowed("the lead accepts packets for its lanes, and this one has none")
            say(f"{own} was accepted for this lane before it started")
            return
        folder, address = _folder(plan), pane or os.environ.get("HERDR_PANE_ID") or by or ""
        accepted = handoff.accept_packet(
            folder, Path.cwd(), pane=address, packet=packet, task=_spelling(folder, task), by=by
        )
    say(f"accepted the packet of {accepted.task}; run every gate again")


@app.command()
def show(
    plan: PlanOption = None,
    packet: PacketOption = None,
    task: Task = None,
    pending: Annotated[bool, typer.Option("--pending", help="Only one not yet accepted.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show a packet. Exits 1 if there is none."""
    with _exit_codes():
        if packet is None:
            folder = _folder(plan)
            name = _spelling(folder, task) or (lane_address() and os.environ.get("SWARMLEAD_TASK"))
            found = (handoff.pending_packets if pending else handoff.all_packets)(folder, name)
            if not found:
                raise CommandError(f"there is no {'pending ' if pending else ''}packet")
            packet = found[-1]
        if as_json:
            print(json.dumps(handoff.read_packet(packet).as_dict(), indent=2))
        else:
            say(handoff.describe_packet(packet))


def _leave_notes(plan: Path | None, fields: dict[str, Any]) -> None:
    """The lead adds the git facts, once nothing of this lane can still change them."""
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
    if len(text) > _NOTES_LIMIT:
        raise BadInput(f"the notes are over {_NOTES_LIMIT} characters; keep details in a file")
    if kind := find_secret(text, os.environ):
        raise NotAllowed(f"the notes hold {kind}, so nothing was written; say where that is kept")
    path = Mailbox(layout.mail, task).notes_file(lane_attempt() or 0)
    write_json(path, notes)
    report = f"handoff {path} ({reason})" if reason else f"handoff {path}"
    spool_of_caller(layout.mail).post("notice", sender=address, to="lead", text=report)
    say(str(path))


def _read_fields(source: str | None) -> dict[str, Any]:
    if source is None:
        return {}
    try:
        with sys.stdin.buffer if source == "-" else open(source, "rb") as file:
            data = file.read(_NOTES_LIMIT + 1)
        if len(data) > _NOTES_LIMIT:
            raise BadInput(f"{source} is over {_NOTES_LIMIT} bytes; keep details in another file")
        fields = json.loads(data)
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(f"cannot read JSON from {source}: {error}") from None
    if not isinstance(fields, dict):
        raise BadInput(f"{source} should hold a JSON object")
    return fields


def _folder(plan: Path | None) -> Path:
    """Packets need no swarm: any plan folder will do."""
    return named_plan(plan) or find_plan().folder


def _spelling(folder: Path, task: str | None) -> str | None:
    return task and (task if handoff.all_packets(folder, task) else task_id(task))


@contextmanager
def _exit_codes() -> Iterator[None]:
    try:
        yield
    except handoff.NothingPending as error:
        raise CommandError(str(error)) from None
    except (handoff.PacketRefused, handoff.Mismatch) as error:
        raise NotAllowed(str(error)) from None
    except handoff.HandoffError as error:
        raise BadInput(str(error)) from None
