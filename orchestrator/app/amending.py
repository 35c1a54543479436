"""Changes what a plan consists of: applies the edits of `swarm.toml`, or skips a task."""

import os
from collections.abc import Callable
from pathlib import Path

from orchestrator.app.orders import QUEUED, amend, noticed_state
from orchestrator.app.plans import open_as_developer, require_own_records, task_named
from orchestrator.app.starting import checked_settings
from orchestrator.core import facts
from orchestrator.errors import NotAllowed, WrongState
from orchestrator.lead.roster import is_led
from orchestrator.plan import amending, edits
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.skipped import is_on_branch
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.model import FINAL_TASK
from orchestrator.text import listed


def apply(plan: Path | None, say: Callable[[str], None], *, dry_run: bool) -> None:
    records = open_as_developer(plan, "apply")
    require_own_records(records, "apply")
    edited = checked_settings(records.layout.folder)[1].settings
    applied = StoredSettings.load(records.layout).settings
    if edited.base != applied.base:
        say("`base` has no effect once a plan has started")
    lines = edits.differences(applied, edited, records.state())
    say("\n".join(lines) or "swarm.toml has no edits to apply")
    if lines and not dry_run:
        amended = amend(records, "apply", amending.stage(records.layout, edited))
        say(_outcome(records, amended, "applied"))


def skip(plan: Path | None, task: str, say: Callable[[str], None]) -> None:
    records = open_as_developer(plan, "skip")
    state = noticed_state(records)
    known = task_named(state, task)
    if known.phase == "done" or known.skipped:
        raise WrongState(f"{known.id} is {'skipped already' if known.skipped else 'done'}")
    if known.id == FINAL_TASK and not StoredSettings.load(records.layout).settings.plan:
        raise NotAllowed(f"{FINAL_TASK} proves the branch; edit the gate that fails, and `apply`")
    amended = amend(records, "skip", os.urandom(8).hex(), known.id)
    others = (each for each in state.tasks.values() if each.id != FINAL_TASK and not each.closed)
    if amended and (freed := [each.id for each in others if known.id in each.rule.needs]):
        say(f"{listed(freed)} will go on without it")
    if amended and is_on_branch(records.layout, known):
        say(f"its change is on {records.layout.branch} already, and stays unless you revert it")
    say(_outcome(records, amended, f"{known.id}: skipped"))


def _outcome(records: PlanRecords, amended: facts.Amended | None, news: str) -> str:
    if amended is None:
        return QUEUED
    state, lines = records.state(), []
    if finished := [name for name in amended.reworded if state.tasks[name].phase == "done"]:
        lines.append(f"{listed(finished)} stays done; add a task for what it should do differently")
    if amended.reopened:
        lines.append(f"the gates of {listed(amended.reopened)} will run again")
    if blocked := [task.id for task in state.tasks.values() if task.escalation]:
        lines.append(f"still blocked: {listed(blocked)}; see `swarmlead status`")
    lines.append(news if is_led(records) or state.done else f"{news}; `swarmlead run` goes on")
    return "\n".join(lines)
