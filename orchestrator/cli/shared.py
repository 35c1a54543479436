"""What the developer's commands have in common."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.caller import lane_address
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.errors import BadInput, CommandError, WrongState
from orchestrator.lead.roster import has_member, is_led
from orchestrator.mail.outbox import spool_of_caller
from orchestrator.plan.edits import differences
from orchestrator.plan.finding import find_plan
from orchestrator.plan.layout import task_id
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.validation import nearest, read_settings
from orchestrator.store.choice import database
from orchestrator.system.clock import AwakeClock
from orchestrator.system.wakeup import Wakeup, journal_wakeups
from orchestrator.text import printable

PlanOption = Annotated[Path | None, typer.Option("--plan", help="The plan's folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TaskArgument = Annotated[str, typer.Argument(help="The task's id.")]

_POLL = 0.1


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(f"swarmlead: {printable(text)}", file=sys.stderr, flush=True)


def open_records(plan: Path | None, *, only_to_read: bool = False) -> PlanRecords:
    records = PlanRecords(find_plan(plan, only_to_read=only_to_read))
    if records.layout.host and not lane_address() and not has_member(records):
        try:
            database()
            from orchestrator.cluster.visiting import keep_in_touch

            keep_in_touch(records)
        except CommandError as error:
            if not only_to_read:
                raise
            warn(f"this host's records may be out of date: {error}")
    return records


def require_own_records(records: PlanRecords, command: str) -> None:
    """Any other host has only a copy, which the next news would replace."""
    if (status := records.lead_status()).elsewhere and status.lead:
        raise WrongState(
            f"run `{command}` on {status.lead.host}, which led this plan last; or lead it here "
            f"first, with `swarmlead {'run' if status.released else 'lead takeover'}`"
        )


def task_named(state: State, spelling: str) -> Task:
    if task := state.tasks.get(task_id(spelling)):
        return task
    guess = nearest(task_id(spelling), state.tasks)
    raise BadInput(f"the plan has no task {spelling!r}; did you mean {guess[2:]!r}?")


def unapplied_edits(records: PlanRecords, state: State) -> list[str]:
    """How `swarm.toml` differs from the plan, if it is this plan's."""
    applied = StoredSettings.load(records.layout).settings
    if (
        records.lead_status().elsewhere
        or not (path := records.layout.repo / SETTINGS_NAME).exists()
    ):
        return []
    try:
        edited = read_settings(path, to_join=records.layout.host is not None)
    except BadInput as error:
        return [f"! {error}"]
    same_plan = (edited.name, edited.plan) == (applied.name, applied.plan)
    lines = differences(applied, edited, state) if same_plan and not edited.only_joins else []
    # `clean` removes the accounts' variables.
    known = records.layout.variables_file.exists()
    return [line for line in lines if known or not line.endswith("'s env")]


def unapplied_note(edits: list[str]) -> str | None:
    return (
        f"{SETTINGS_NAME} has edits that the plan lacks; see `swarmlead apply --dry-run`"
        if edits
        else None
    )


def wait_until(records: PlanRecords, condition: Callable[[], object], seconds: float) -> bool:
    clock = AwakeClock(_POLL)
    with Wakeup(journal_wakeups(records.layout.mail)) as wakeup:
        while not condition():
            if clock.now() > seconds:
                return False
            wakeup.wait(_POLL)
    return True


def tell_lead(records: PlanRecords, kind: str, **fields: object) -> bool:
    """Post a letter. True if a lead has acted on it; otherwise the next one will."""
    spool = spool_of_caller(records.layout.mail)
    letter = spool.post(kind, **fields)
    wait_until(records, lambda: not spool.holds(letter) or not is_led(records), 15)
    return any(fact.letter == letter for fact in records.history())
