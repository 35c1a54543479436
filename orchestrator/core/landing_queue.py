"""The landing queue: each task is checked on top of those ahead of it, all at the same time.

A result counts only when its task is at the front, and was built on the head of the branch. Tasks
whose tests ran as a batch land only once all of them have passed.
"""

from copy import deepcopy
from typing import Literal

from orchestrator.core import commands, events, facts
from orchestrator.core.memory import QueueEntry, Step, TermMemory
from orchestrator.core.tasks import Task


def start(step: Step, task: Task) -> None:
    step.memory.busy.add(task.id)
    step.memory.landings[task.id] = QueueEntry(step.state.rules.max_lanes)
    step.do(commands.Land(task.id, deepcopy(task)))


def react(step: Step, event: events.LandingEvent) -> None:
    memory = step.memory
    entry = memory.landings[event.task]
    if entry.cancelled:
        if not isinstance(event, events.Merged):
            remove(step, event.task)
        return
    match event:
        case events.Queued():
            entry.stage = "queued"
            memory.landings[event.task] = memory.landings.pop(event.task)
        case events.Checked() if entry.stage == "stopping":
            entry.stage = "queued"
        case events.Merged() | events.Checked() if entry.stage == "checking":
            if entry.base is None:
                memory.queue_head = event.base
            # If nothing of this task will land, those behind it build on its base.
            entry.base, entry.next_base = event.base, event.commit or event.base
            if isinstance(event, events.Checked):
                entry.stage, entry.tested_as = "checked", event.tested_as
        case events.OnBranch():
            if entry.stage == "concluding":
                memory.queue_head = entry.next_base
            entry.stage = "on_branch"
        case events.Outdated() if entry.stage == "concluding":
            entry.stage, entry.base, entry.next_base = "queued", None, None
        case events.Outdated() if entry.again:
            remove(step, event.task)
            step.record(facts.Setback(task=event.task, reason="the ledger refuses its passes"))
        case events.Outdated():
            memory.landings[event.task] = QueueEntry(entry.max_lanes, again=True)
            step.do(commands.Land(event.task, deepcopy(step.state.tasks[event.task]), again=True))


def advance(step: Step) -> None:
    """Restart each check that has lost its base, and conclude the one at the front."""
    close_landed(step)
    expected, is_front = step.memory.queue_head, True
    for task, entry in step.memory.landings.items():
        if entry.cancelled or entry.stage in ("preparing", "closing"):
            continue
        if entry.base and entry.base != expected:
            _restart(step, task, entry)
        if entry.stage == "queued" and (is_front or expected):
            # The front reads the branch itself, because someone else may have moved it.
            entry.stage, entry.base = "checking", None if is_front else expected
            step.do(commands.Check(task, entry.base))
        elif entry.stage == "checked" and (batch := _batch_of(step.memory, task)) != "passed":
            if batch == "broken":
                entry.stage, entry.tested_as = "checking", None
                step.do(commands.Check(task, entry.base, same=True))
        elif entry.stage == "checked" and is_front:
            assert entry.base is not None
            entry.stage = "concluding"
            step.do(commands.Conclude(task, entry.base))
        expected, is_front = entry.next_base, False


def close_landed(step: Step) -> None:
    for task, entry in step.memory.landings.items():
        if entry.stage == "on_branch":
            entry.stage = "closing"
            step.do(commands.Close(task))


def cancel(step: Step, task: str) -> None:
    """Drop a landing with all that it has found. The task is free once its job has ended."""
    entry = step.memory.landings[task]
    if entry.stage in ("queued", "checked", "on_branch"):
        remove(step, task)
    else:
        entry.cancelled = True
        step.do(commands.CancelLanding(task))


def is_cancelled(memory: TermMemory, task: str) -> bool:
    return task in memory.landings and memory.landings[task].cancelled


def remove(step: Step, task: str) -> None:
    if step.memory.landings.pop(task, None):
        step.memory.busy.discard(task)
        step.do(commands.EndLanding(task))


def _batch_of(memory: TermMemory, task: str) -> Literal["passed", "open", "broken"]:
    """Return what has become of the tasks behind this one with which it was tested."""
    entry, is_open = memory.landings[task], False
    behind = {e.base: e for e in memory.landings.values() if e.next_base != e.base}
    commit = entry.next_base
    while entry.tested_as not in (None, commit):
        following = behind.pop(commit, None)
        if following is None or following.cancelled:
            return "broken"
        commit, is_open = following.next_base, is_open or following.stage != "checked"
    return "open" if is_open else "passed"


def _restart(step: Step, task: str, entry: QueueEntry) -> None:
    if entry.stage == "checking":
        # A gate that holds a lock must get the chance to put the shared thing back in order.
        step.do(commands.StopCheck(task, end_gates=not step.state.tasks[task].rule.locks))
    entry.stage = "stopping" if entry.stage == "checking" else "queued"
    entry.base = entry.next_base = None
