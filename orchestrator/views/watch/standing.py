"""How the plan and its tasks stand, in the words that `status` and the board share."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from orchestrator.core import facts
from orchestrator.core.reports import without_capacity_line
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.model.mail import LEAD
from orchestrator.text import one_line
from orchestrator.views.watch.narration import name_commits


class DeveloperNeed(NamedTuple):
    text: str
    # The command to run, unless the text already says what to do.
    command: str | None = None
    is_wait: bool = False
    # Each of these commands moves it on. They take `subject`, which is a task or an ask.
    actions: tuple[str, ...] = ()
    subject: str = ""
    task: str | None = None
    # This is the text where there is room for all of it.
    in_full: str | None = None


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
        who = f"{subject} needs you ({each.escalation})"
        text, in_full = f"{who}: {one_line(each.needs, 1000)}", f"{who}: {each.needs}"
        need = partial(DeveloperNeed, text, subject=short, task=each.task, in_full=in_full)
        if each.account:
            yield need(f"swarmlead retry {short}", actions=("retry",))
        elif task and task.lane and task.lane.dialog:
            yield need()
        elif task and task.lost:
            again, give_up = f"swarmlead retry {short}", f"swarmlead skip {short}"
            command = f"{again} to land it again, or {give_up} to give it up"
            yield need(command, actions=("retry", "skip"))
        elif task and task.landing.by_hand and not task.waivable:
            again = f"swarmlead open {short} and swarmlead land {short}"
            yield need(f"{again}, or swarmlead retry {short} for an agent", actions=("retry",))
        elif task and task.waivable:
            others = f'swarmlead retry {short}, swarmlead answer {short} "..."'
            command = f"{others}, or swarmlead accept {short} to land it as it is"
            yield need(command, actions=("answer", "accept", "retry", "skip"))
        elif short:
            command = f'swarmlead retry {short}, or swarmlead answer {short} "..."'
            yield need(command, actions=("answer", "retry", "skip"))
        elif state.publishing or state.following:
            yield need(f"swarmlead retry {facts.FINISH}", actions=("retry",), subject=facts.FINISH)
        else:
            yield need("swarmlead run")
    for task in state.tasks.values():
        if waits and task.waiting and task.waiting.for_developer:
            yield DeveloperNeed(
                f"{task.id} needs you: {task.waiting.reason}", is_wait=True, task=task.id
            )


def all_needs(state: State, led: bool) -> Iterator[DeveloperNeed]:
    yield from needs(state)
    if not led and (note := unchecked_note(state)):
        yield DeveloperNeed(note, "swarmlead run")
    for ask in (ask for ask in state.open_asks.values() if LEAD in ask.to):
        who, question = ask.sender_task or ask.sender, without_capacity_line(ask.text)
        yield DeveloperNeed(
            f"{who} asks: {one_line(question, 300)}",
            f'swarmlead reply {ask.id} "..."',
            actions=("reply",),
            subject=ask.id,
            task=ask.sender_task,
            in_full=f"{who} asks: {question}",
        )


def needs_of_developer(state: State, *, waits: bool = True) -> Iterator[str]:
    for need in needs(state, waits=waits):
        yield need.text
        if need.command:
            yield f"  then: {need.command}"
