"""The `handoff` commands: `write`, `accept` and `show`."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import handoff
from orchestrator.app import packets
from orchestrator.cli.shared import JsonOption, PlanOption, print_json
from orchestrator.core.reports import HANDOFF_REASONS
from orchestrator.errors import BadInput, CommandError, NotAllowed
from orchestrator.text import say

app = typer.Typer(help="Pass unfinished work on.", no_args_is_help=True, rich_markup_mode=None)

Notes = Annotated[list[str] | None, Option(metavar="TEXT", help="A note. May be repeated.")]
TaskOption = Annotated[str | None, Option(help="The task. In a lane, it is the lane's own.")]
PaneOption = Annotated[str | None, Option(help="Your address; by default HERDR_PANE_ID.")]
PacketOption = Annotated[
    Path | None, Option(metavar="FILE", help="A packet's file; by default the newest.")
]


@app.command()
def write(
    plan: PlanOption = None,
    task: TaskOption = None,
    reason: Annotated[str | None, Option(help=f"One of {', '.join(HANDOFF_REASONS)}.")] = None,
    done: Notes = None,
    verified: Notes = None,
    not_verified: Notes = None,
    next_steps: Annotated[
        list[str] | None, Option("--next", metavar="TEXT", help="The next step. Required.")
    ] = None,
    decision: Notes = None,
    source: Annotated[
        str | None, Option("--json", metavar="FILE", help="Fields as JSON; - for stdin.")
    ] = None,
    pane: PaneOption = None,
    cross_host: Annotated[bool, Option("--cross-host", help="Require pushed work.")] = False,
) -> None:
    """In a lane, leave notes for its packet and hand off. Elsewhere, write a packet."""
    flags = {"task": task, "reason": reason, "done": done, "verified": verified}
    flags |= {"not_verified": not_verified, "next": next_steps, "decisions": decision}
    fields = _read_fields(source) | {name: value for name, value in flags.items() if value}
    with _exit_codes():
        say(str(packets.write(plan, fields, pane, cross_host=cross_host)))


@app.command()
def accept(
    plan: PlanOption = None,
    packet: PacketOption = None,
    task: TaskOption = None,
    pane: PaneOption = None,
    by: Annotated[str | None, Option(metavar="NAME", help="Your name, for the record.")] = None,
) -> None:
    """Accept a packet, if this checkout is as it describes."""
    with _exit_codes():
        say(packets.accept(plan, packet, task, pane, by))


@app.command()
def show(
    plan: PlanOption = None,
    packet: PacketOption = None,
    task: TaskOption = None,
    pending: Annotated[bool, Option("--pending", help="Only one not yet accepted.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show a packet. Exits 1 if there is none."""
    with _exit_codes():
        packet = packet or packets.newest(plan, task, pending=pending)
        if as_json:
            print_json(handoff.read_packet(packet).as_dict())
        else:
            say(handoff.describe_packet(packet))


def _read_fields(source: str | None) -> dict[str, Any]:
    if source is None:
        return {}
    try:
        with sys.stdin.buffer if source == "-" else open(source, "rb") as file:
            data = file.read(packets.NOTES_LIMIT + 1)
        if len(data) > packets.NOTES_LIMIT:
            raise BadInput(
                f"{source} is over {packets.NOTES_LIMIT} bytes; keep details in another file"
            )
        fields = json.loads(data)
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(f"cannot read JSON from {source}: {error}") from None
    if not isinstance(fields, dict):
        raise BadInput(f"{source} should hold a JSON object")
    return fields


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
