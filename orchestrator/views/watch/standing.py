"""How the plan and its tasks stand, in the words that `status` and the board share."""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.text import one_line
from orchestrator.views.watch.narration import name_commits


class DeveloperNeed(NamedTuple):
    text: str
    # The command to run, unless the text already says what to do.
    command: str | None = None
    is_wait: bool = False


def plan_state(state: State, led: bool) -> str:
    if state.done:
        return "done"
    if state.parked and (led or (state.released and state.released.why == "parked")):
        return "parked"
    return "running" if led else "stopped"


def task_state(state: State, task: Task) -> str:
    if task.skipped:
        return "skipped"
    if task.phase == "landing" and state.open_needs(task):
        return "pending"
    if task.needs_developer and task.phase != "done":
        return "blocked"
    if task.awaits_child:
        return "running" if task.child.started else "pending"
    return "landing" if task.review.proposal else task.phase


def unchecked_note(state: State) -> str | None:
    if not (state.moved and state.moved.unchecked):
        return None
    commits = name_commits(state.moved)
    return f"{state.rules.branch} has commits on which the plan's gates have not all run: {commits}"


def needs(state: State, *, waits: bool = True) -> Iterator[DeveloperNeed]:
    for each in state.escalations():
        task, short = state.tasks.get(each.task or ""), (each.task or "").removeprefix("T-")
        subject = each.account or each.task or "The plan"
        text = f"{subject} needs you ({each.escalation}): {one_line(each.needs, 1000)}"
        if each.account:
            yield DeveloperNeed(text, f"swarmlead retry {short}")
        elif task and task.lane and task.lane.dialog:
            yield DeveloperNeed(text)
        elif task and task.lost:
            again, give_up = f"swarmlead retry {short}", f"swarmlead skip {short}"
            yield DeveloperNeed(text, f"{again} to land it again, or {give_up} to give it up")
        elif task and task.landing.by_hand and not task.waivable:
            again = f"swarmlead open {short} and swarmlead land {short}"
            yield DeveloperNeed(text, f"{again}, or swarmlead retry {short} for an agent")
        elif task and task.waivable:
            others = f'swarmlead retry {short}, swarmlead answer {short} "..."'
            yield DeveloperNeed(text, f"{others}, or swarmlead accept {short} to land it as it is")
        elif short:
            yield DeveloperNeed(text, f'swarmlead retry {short}, or swarmlead answer {short} "..."')
        else:
            is_delivery = state.publishing or state.following
            command = f"swarmlead retry {facts.FINISH}" if is_delivery else "swarmlead run"
            yield DeveloperNeed(text, command)
    for task in state.tasks.values():
        if waits and task.waiting and task.waiting.for_developer:
            yield DeveloperNeed(f"{task.id} needs you: {task.waiting.reason}", is_wait=True)


def needs_of_developer(state: State, *, waits: bool = True) -> Iterator[str]:
    for need in needs(state, waits=waits):
        yield need.text
        if need.command:
            yield f"  then: {need.command}"
