"""`retry`, `answer` and `cap`."""

from typing import Annotated

import typer

from capacity import CapacityError, parse_caps
from orchestrator.cli.caller import fit_to_send, lane_address, refuse_in_lane
from orchestrator.cli.shared import (
    PlanOption,
    current_state,
    open_records,
    say,
    task_named,
    tell_lead,
    warn,
)
from orchestrator.core import pool
from orchestrator.core.facts import Capped
from orchestrator.core.state import State
from orchestrator.errors import BadInput, WrongState
from orchestrator.plan.records import Records
from orchestrator.plan.snapshot import Snapshot

TaskArgument = Annotated[str, typer.Argument(help="The task's id.")]

_QUEUED = "queued for the next lead; `swarmlead run` starts one"


def retry(task: TaskArgument, plan: PlanOption = None) -> None:
    """Give a blocked task a fresh set of attempts."""
    refuse_in_lane("retry")
    records = open_records(plan)
    name, state = _open_task(records, task), current_state(records)
    if state.tasks[name].phase == "running" and not state.escalations():
        raise WrongState(f"{name} is running, and nothing blocks it")
    say(f"{name}: {'will be tried again' if tell_lead(records, 'retry', task=name) else _QUEUED}")


def answer(
    task: TaskArgument,
    text: Annotated[str, typer.Argument(help="Your words, which its next brief carries.")],
    plan: PlanOption = None,
) -> None:
    """Answer a blocked task, and let it go on."""
    records = open_records(plan)
    name, sender = _open_task(records, task), lane_address()
    taken = tell_lead(records, "answer", task=name, text=fit_to_send(text), sender=sender)
    if sender:
        say(f"{name}: recorded as relayed, which closes nothing; only the developer can answer")
    else:
        say(f"{name}: {'answered' if taken else _QUEUED}")


def cap(
    caps: Annotated[
        list[str] | None,
        typer.Argument(metavar="[AGENT]@PROFILE=N|off...", help="None lists the caps."),
    ] = None,
    plan: PlanOption = None,
) -> None:
    """Lower an account's reading to at most N percent, or lift that with `=off`."""
    records = open_records(plan)
    state = current_state(records)
    if not caps:
        from_env = [f"{each} (from AGENTKIT_CAPACITY_CAP)" for each in state.rules.caps]
        say("\n".join([*map(str, state.caps.values()), *from_env]) or "no caps")
        return
    refuse_in_lane("cap")
    entries = [entry.strip() for text in caps for entry in text.split(",")]
    for entry, change in [(entry, _parse(records, state, entry)) for entry in entries]:
        taken = tell_lead(records, "cap", cap=change.model_dump(exclude_none=True))
        say(f"{entry}: {'applied' if taken else _QUEUED}")
        if change.percent is None and any(c.profile == change.profile for c in state.rules.caps):
            warn("AGENTKIT_CAPACITY_CAP caps it too; unset that, then `stop` and `run` again")


def _parse(records: Records, state: State, entry: str) -> Capped:
    named = Snapshot.load(records.layout).settings.lead_account()
    accounts = [*state.rules.seats, *filter(None, {named, pool.lead_account(state)})]
    lifted = entry.lower().endswith("=off")
    try:
        text = f"{entry[:-3]}100" if lifted else entry or "?"
        (parsed,) = parse_caps(text, extra_prefixes=(account.agent for account in accounts))
    except CapacityError as error:
        raise BadInput(str(error)) from None
    known = any(map(parsed.matches, accounts)) or (parsed.prefix, parsed.profile) in state.caps
    if not known:
        raise BadInput(f"{entry} names no account; there are {', '.join(map(str, accounts))}")
    percent = None if lifted else parsed.percent
    return Capped(profile=parsed.profile, prefix=parsed.prefix, percent=percent)


def _open_task(records: Records, spelling: str) -> str:
    task = task_named(current_state(records), spelling)
    if task.phase == "done":
        raise WrongState(f"{task.id} is done")
    return task.id
