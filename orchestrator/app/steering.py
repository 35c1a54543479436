"""The commands that change a plan while it runs: retry, accept, answer, cap, apply and skip."""

import os
import shlex
from pathlib import Path

from capacity import CapacityError, parse_caps
from orchestrator.app.caller import fit_to_send, lane_address
from orchestrator.app.orders import QUEUED, amend, noticed_state, order, tell_lead
from orchestrator.app.plans import open_as_developer, open_records, require_own_records, task_named
from orchestrator.app.starting import checked_settings, lead_detached, own_account, ready_plan
from orchestrator.core import facts, pool
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.errors import BadInput, CommandError, NotAllowed, WrongState
from orchestrator.lead.roster import MemberOptions, is_led
from orchestrator.plan import amending, edits
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.plan.survey import is_on_branch
from orchestrator.settings.model import FINAL_TASK
from orchestrator.text import listed, say, warn


def retry(plan: Path | None, task: str) -> str:
    records = open_as_developer(plan, "retry")
    state = noticed_state(records)
    if task == facts.FINISH and (state.publishing or state.following):
        subject, taken = "[finish]", order(records, "retry", task=facts.FINISH)
    elif (known := _unfinished_task(state, task)).skipped:
        subject = known.id
        taken = amend(records, "restore", os.urandom(8).hex(), known.id) is not None
    elif known.phase == "running" and not state.escalations():
        raise WrongState(f"{known.id} is running, and nothing blocks it")
    else:
        subject, taken = known.id, order(records, "retry", task=known.id)
    when = "" if is_led(records) else " by the next `swarmlead run`"
    return f"{subject}: {f'will be tried again{when}' if taken else QUEUED}"


def accept(plan: Path | None, task: str) -> str:
    records = open_as_developer(plan, "accept")
    known = _unfinished_task(noticed_state(records), task)
    if known.lane:
        raise WrongState(f"an agent is at work on {known.id}; wait for it, or `swarmlead stop`")
    if known.waivable is None:
        why = f"; the last failure was: {known.retries.trouble}" if known.retries.trouble else ""
        raise WrongState(
            f"{known.id} is not held by altered checks, stray files, a lack of proof or a review, "
            f"and nothing else can be accepted{why}"
        )
    if not order(records, "accept", task=known.id):
        return f"{known.id}: {QUEUED}"
    when = "" if is_led(records) else " in the next `swarmlead run`"
    return f"{known.id}: accepted; it lands{when} if its other checks pass"


def answer(plan: Path | None, task: str, text: str) -> str:
    records = open_records(plan)
    state = records.state() if lane_address() else noticed_state(records)
    known, words = _unfinished_task(state, task), fit_to_send(text)
    if sender := lane_address():
        tell_lead(records, "answer", task=known.id, text=words, sender=sender)
        return f"{known.id}: recorded as relayed; only the developer's own answer unblocks it"
    if known.skipped:
        raise WrongState(f"{known.id} is skipped; `swarmlead retry {known.id[2:]}` brings it back")
    if known.awaits_child and known.child.started and not known.escalation:
        there = shlex.join(["swarmlead", "status", "--plan", known.child.started.folder])
        raise WrongState(
            f"{known.id} is done by a child plan, whose agents would not get this answer; "
            f"answer the blocked task that this command shows: {there}"
        )
    taken = order(records, "answer", task=known.id, text=words)
    if not is_led(records) and known.escalation and resume(records):
        return f"{known.id}: answered; the plan goes on in the background, see `swarmlead status`"
    if not taken:
        return f"{known.id}: {QUEUED}"
    return f"{known.id}: answered" + ("" if is_led(records) else "; `swarmlead run` goes on")


def resume(records: PlanRecords) -> bool:
    """Start a lead, unless the developer stopped the plan. Return whether one started."""
    released = records.state().released
    if released and released.why in ("paused", "asked"):
        return False
    try:
        records, settings = ready_plan(records.layout.folder)
        lead_detached(records, MemberOptions("claim", account=own_account(settings)))
    except CommandError as error:
        warn(f"no lead could be started: {error}")
        return False
    return True


def list_caps(plan: Path | None) -> list[str]:
    state = open_records(plan).state()
    from_env = [f"{each} (from AGENTKIT_CAPACITY_CAP)" for each in state.rules.caps]
    return [*map(str, state.caps.values()), *from_env]


def set_caps(plan: Path | None, caps: list[str]) -> None:
    records = open_as_developer(plan, "cap")
    state = records.state()
    entries = [entry.strip() for text in caps for entry in text.split(",")]
    for entry, change in [(entry, _parse_cap(records, state, entry)) for entry in entries]:
        taken = tell_lead(records, "cap", cap=change.model_dump(exclude_none=True))
        say(f"{entry}: {'applied' if taken else QUEUED}")
        if change.percent is None and any(c.profile == change.profile for c in state.rules.caps):
            warn("AGENTKIT_CAPACITY_CAP caps it too; unset that, then `stop` and `run` again")


def _parse_cap(records: PlanRecords, state: State, entry: str) -> facts.Capped:
    named = StoredSettings.load(records.layout).settings.lead_account()
    accounts = [*state.lanes_per_account, *filter(None, {named, pool.lead_account(state)})]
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
    return facts.Capped(profile=parsed.profile, prefix=parsed.prefix, percent=percent)


def _unfinished_task(state: State, spelling: str) -> Task:
    task = task_named(state, spelling)
    if task.phase == "done":
        raise WrongState(f"{task.id} is done; `swarmlead reopen {task.id[2:]} TEXT` sends it back")
    return task


def apply(plan: Path | None, *, dry_run: bool) -> None:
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


def skip(plan: Path | None, task: str) -> None:
    records = open_as_developer(plan, "skip")
    state = noticed_state(records)
    known = task_named(state, task)
    if known.skipped:
        raise WrongState(f"{known.id} is skipped already")
    if known.phase == "done":
        raise WrongState(f"{known.id} is done; `swarmlead drop {known.id[2:]}` reverts it")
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
