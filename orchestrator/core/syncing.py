"""Decides when the base is brought into the plan's branch, and what waits for that."""

from orchestrator.core import amendments, commands, events, facts
from orchestrator.core.additions import Addition
from orchestrator.core.memory import Step
from orchestrator.core.state import State
from orchestrator.core.tasks import Task


def advance(step: Step) -> None:
    state, base = step.state, step.memory.base
    if state.rules.sync_interval is None or sync_at_work(state):
        return
    if any(task.rule.ends_plan for task in state.frontier.free):
        # The last checks are not started again, or a busy base would keep the plan from ending.
        is_due = not base.is_current
    else:
        is_due = not base.is_known or step.is_due(base.look_at)
    if is_due:
        look(step)


def look(step: Step) -> None:
    state, base = step.state, step.memory.base
    if not base.looking:
        # What lands from now on needs another look.
        base.looking = base.is_current = True
        step.do(look_for(state))


def look_for(state: State) -> commands.LookAtBase:
    done = (each for task, each in state.additions() if each.is_of_base and task.phase == "done")
    tips = [tip for each in done for tip in each.parents]
    return commands.LookAtBase(state.checked, state.is_proposed, tips[-1] if tips else None)


def take(step: Step, seen: events.BaseSeen) -> None:
    state, base, sync = step.state, step.memory.base, seen.sync
    base.looking, base.is_known = False, True
    base.look_at = step.now + (state.rules.sync_interval or 0)
    warning = seen.problem
    if sync and not state.rules.may_add_tasks:
        warning = (
            f"{state.rules.branch} lacks commits of its base. Merge that into it yourself, and "
            "`swarmlead run` checks the result"
        )
    elif sync and not (sync_at_work(state) or task_for(state, sync)):
        amendments.add(step, sync)
    if warning and warning not in state.warnings:
        step.record(facts.Warned(text=warning))


def note_landing(step: Step, task: Task) -> None:
    if not (task.rule.ends_plan or _is_sync(task)):
        step.memory.base.is_current = False


def note_amendment(step: Step, outcome: facts.Amended | facts.Declined) -> None:
    if not isinstance(outcome, facts.Amended) or (outcome.added and outcome.added.parents):
        return
    if step.state.rules.final in outcome.reopened:
        step.memory.base.is_known = step.memory.base.is_current = False


def holds_landing(step: Step, task: Task) -> bool:
    """Return whether the task's checks would be wasted on a base that may have moved."""
    base = step.memory.base
    is_open = base.looking or not base.is_current
    follows = step.state.rules.sync_interval is not None and not open_sync(step.state)
    return task.rule.ends_plan and follows and is_open


def holds_launches(step: Step) -> bool:
    """Return whether new work waits, so that it starts from the base as that is now."""
    state = step.state
    if sync := open_sync(state):
        return not sync.needs_developer
    # The plan may have been merged since it was finished.
    is_resumed = state.checked is not None and state.rules.sync_interval is not None
    return is_resumed and not step.memory.base.is_known


def open_sync(state: State) -> Task | None:
    return next((task for task in state.frontier.begun if _is_sync(task)), None)


def _is_sync(task: Task) -> bool:
    return bool(task.rule.addition and task.rule.addition.origin == "sync")


def sync_at_work(state: State) -> Task | None:
    """Return the open sync, unless one with a newer base may replace it."""
    sync = open_sync(state)
    return None if sync and sync.escalation and not sync.is_worked else sync


def task_for(state: State, sync: Addition) -> Task | None:
    """Return the task for these very commits, if it is open or was skipped."""
    same = (task for task, each in state.additions() if each.parents == sync.parents)
    return next((task for task in same if task.phase != "done"), None)
