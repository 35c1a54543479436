"""Writes the lines in which `check` shows the order of the tasks and how many can run at once."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.core.rules import TaskRule
from orchestrator.drafting.width import Graph
from orchestrator.plan.contract import parallel_safe
from orchestrator.settings.descriptions import ONE_LANE_AGENTS
from orchestrator.settings.model import Settings, TaskSettings
from orchestrator.text import one_line

_NAMED = 4


class Row(NamedTuple):
    rule: TaskRule
    title: str | None
    touches: list[str]
    status: str = "pending"
    closed: bool = False


def graph_lines(rows: Sequence[Row]) -> Iterator[str]:
    """List the tasks by step. A task comes one step after the last task that it needs."""
    step = Graph([row.rule for row in rows]).step
    in_order = sorted(rows, key=lambda row: step[row.rule.id])
    for number, together in itertools.groupby(in_order, lambda row: step[row.rule.id]):
        yield f"Step {number}"
        for rule, title, _, status, closed in together:
            notes = [status]
            notes += [f"needs {_first_few(rule.needs, 12)}"] if rule.needs else []
            notes += [f"locks {_first_few(sorted(rule.locks))}"] if rule.locks else []
            notes += [f"only {rule.agent}"] if rule.agent else []
            notes += [] if rule.delegable or rule.laneless or closed else ["in the executor lane"]
            named = f" ({one_line(title, 50)})" if title and title != rule.id[2:] else ""
            yield f"  {rule.id}: {'; '.join(notes)}{named}"


def lane_lines(rows: Sequence[Row], settings: Settings, *, may_delegate: bool) -> Iterator[str]:
    left = [row for row in rows if not row.closed]
    if all(row.rule.laneless for row in left):
        return
    agent_lanes: Counter[str] = Counter()
    for entry in settings.pool():
        agent_lanes[entry.agent] += entry.lanes
    graph = Graph([row.rule for row in left])
    width = graph.width(agent_lanes, settings.max_lanes)
    tight = width.held_back_by if len(left) > width.at_once.lanes else []
    verdict = f", held back by {' and '.join(tight)}" if tight else ", one for each task"
    yield f"Lanes at once: {width.at_once}{verdict}"
    for name, count in width.allowed_by.items():
        if name in ("seats", "max_lanes") or tight:
            cause, remedy = _explain(name, graph, left, settings)
            if name == "touches" and not may_delegate:
                cause, remedy = "the contract allows no delegation", "grant agent_delegation"
            yield f"  {name:<9} {count!s:>3}  {cause}".rstrip()
            if name in tight:
                yield f"{'':17}for more, {remedy}"


def _explain(limit: str, graph: Graph, rows: list[Row], settings: Settings) -> tuple[str, str]:
    match limit:
        case "needs":
            chain = graph.longest_chain()
            shown = chain if len(chain) <= _NAMED else [*chain[:2], "...", chain[-1]]
            cause = f"longest chain: {' > '.join(shown)}" if chain[1:] else "no task waits"
            return cause, "split a task, or drop a need that is not real"
        case "touches":
            return _overlap(graph, rows), "give tasks `touches` that do not overlap"
        case "locks":
            holders = Counter(lock for row in rows for lock in sorted(row.rule.locks))
            shared = [f"{count} tasks lock {lock}" for lock, count in holders.items() if count > 1]
            remedy = "derive ports and databases from SWARMLEAD_SLOT, and drop the lock"
            return _first_few(shared) or "no lock is shared", remedy
        case "agent":
            bound = Counter(row.rule.agent for row in rows if row.rule.agent)
            cause = _first_few([f"{count} only on {agent}" for agent, count in bound.items()])
            return cause, "add an account of that agent, or drop a task's `agent`"
        case "seats":
            each = [f"{entry.lanes} on {entry.account}" for entry in settings.pool()]
            remedy = f"add an account, or raise `lanes` on one that is not {ONE_LANE_AGENTS}"
            return _first_few(each), remedy
    return "", "raise `max_lanes`"


def _overlap(graph: Graph, rows: list[Row]) -> str:
    """Explain why tasks share the executor lane, which takes one at a time."""
    sharing = [row for row in rows if not (row.rule.delegable or row.rule.laneless)]
    if everywhere := [row.rule.id for row in sharing if row.touches in ([], ["."])]:
        return f"{_first_few(everywhere)} may change any file"
    for first, other in itertools.product(sharing[:1], sharing[1:]):
        if graph.are_ordered(first.rule.id, other.rule.id):
            continue
        for paths in itertools.product(first.touches, other.touches):
            pair = [
                TaskSettings.model_construct(id=name, touches=[path])
                for name, path in zip("ab", paths, strict=True)
            ]
            if not parallel_safe(pair):
                more = f"; {len(sharing)} tasks share the executor lane" if sharing[2:] else ""
                return f"{first.rule.id} ({paths[0]}) overlaps {other.rule.id} ({paths[1]}){more}"
    return f"not parallel_safe: {_first_few([row.rule.id for row in sharing])}"


def _first_few(names: Sequence[str], most: int = _NAMED) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return one_line(", ".join(names[:most]), 600) + rest
