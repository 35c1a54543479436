"""What the developer's commands have in common."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.errors import BadInput
from orchestrator.lead.members import able_waiters
from orchestrator.mail.bell import Bell, journal_bells
from orchestrator.mail.spool import Spool
from orchestrator.plan.layout import task_id
from orchestrator.plan.locate import find_plan
from orchestrator.plan.mistakes import nearest
from orchestrator.plan.records import Records
from orchestrator.plan.snapshot import Snapshot
from orchestrator.system.clock import AwakeClock
from orchestrator.text import printable

PlanOption = Annotated[Path | None, typer.Option("--plan", help="The plan's folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_POLL = 0.1


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(f"swarmlead: {printable(text)}", file=sys.stderr, flush=True)


def open_records(plan: Path | None, *, only_to_read: bool = False) -> Records:
    return Records(find_plan(plan, only_to_read=only_to_read))


def current_state(records: Records) -> State:
    return records.state(Snapshot.load(records.layout))


def task_named(state: State, spelling: str) -> Task:
    if task := state.tasks.get(task_id(spelling)):
        return task
    guess = nearest(task_id(spelling), state.tasks)
    raise BadInput(f"the plan has no task {spelling!r}; did you mean {guess[2:]!r}?")


def is_led(records: Records) -> bool:
    """Whether a lead runs, or a deputy is about to take its place."""
    seat = records.seat()
    return seat.occupied or bool(seat.lead and not seat.released and able_waiters(records.layout))


def wait_until(records: Records, condition: Callable[[], object], seconds: float) -> bool:
    clock = AwakeClock(_POLL)
    with Bell(journal_bells(records.layout.mail)) as bell:
        while not condition():
            if clock.now() > seconds:
                return False
            bell.wait(_POLL)
    return True


def tell_lead(records: Records, kind: str, **fields: object) -> bool:
    """Post a letter. True if a lead has acted on it; otherwise the next one will."""
    spool = Spool(records.layout.mail)
    letter = spool.post(kind, **fields)
    wait_until(records, lambda: not spool.holds(letter) or not is_led(records), 15)
    return any(fact.letter == letter for fact in records.history())
