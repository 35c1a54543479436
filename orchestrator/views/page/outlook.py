"""Finds the critical path of the open tasks, and estimates when they will be done."""

import graphlib
import statistics
from collections.abc import Iterable, Mapping

from orchestrator.core import facts
from orchestrator.core.state import State

# A task that has outlasted the usual time is taken to need this share of it still.
_LEAST_SHARE = 0.1


def open_needs(state: State) -> dict[str, list[str]]:
    return {task.id: state.open_needs(task) for task in state.tasks.values() if not task.closed}


def longest_chain(needs: Mapping[str, list[str]], costs: Mapping[str, float]) -> list[str]:
    """Return the chain with the highest cost. A task that `costs` lacks counts as 1."""
    total: dict[str, float] = {}
    for task in graphlib.TopologicalSorter(needs).static_order():
        total[task] = costs.get(task, 1) + max((total[need] for need in needs[task]), default=0)
    chain, choices = [], list(needs)
    while choices:
        chain.append(max(choices, key=total.__getitem__))
        choices = needs[chain[-1]]
    return chain[::-1]


def seconds_left(state: State, history: Iterable[facts.Fact], now: float) -> float | None:
    """Return None until a task has landed, because nothing else says how long one takes."""
    worked = _seconds_worked(history, now)
    done = [took for name, took in worked.items() if _is_done(state, name)]
    if not done:
        return None
    usual, needs = statistics.median(done), open_needs(state)
    left = {name: max(usual - worked.get(name, 0), usual * _LEAST_SHARE) for name in needs}
    lanes = max(1, min(state.rules.max_lanes, sum(state.lanes_per_account.values())))
    work = max(sum(left[name] for name in longest_chain(needs, left)), sum(left.values()) / lanes)
    return work + max((state.parked and state.parked.until) or now, now) - now


def _is_done(state: State, name: str) -> bool:
    return name in state.tasks and state.tasks[name].phase == "done"


def _seconds_worked(history: Iterable[facts.Fact], now: float) -> dict[str, float]:
    """Add up each task's lanes and landings. Its waits for a lane or the developer do not count."""
    worked: dict[str, float] = {}
    since: dict[str, float] = {}
    for fact in history:
        ended: Iterable[str] = ()
        match fact:
            case facts.Launch():
                since.setdefault(fact.task, fact.at)
            case facts.End(next="land"):
                pass
            case facts.End() | facts.Landed() | facts.Rejected() | facts.Blocked():
                ended = [fact.task] if fact.task in since else []
            case facts.Released():
                ended = list(since)
        for task in ended:
            worked[task] = worked.get(task, 0) + fact.at - since.pop(task)
    return worked | {task: worked.get(task, 0) + now - at for task, at in since.items()}
