"""Writes the lines in which `check` shows the tasks, how many run at once, and their needs."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ledger import Ledger, load_config
from ledger.needs import WORKING_GRANTS
from orchestrator.core.rules import TaskRule
from orchestrator.drafting.width import Graph
from orchestrator.model.surface import is_records_only
from orchestrator.plan.contract import parallel_safe, works_alone
from orchestrator.plan.other_writers import OtherWriters
from orchestrator.plan.records import abilities
from orchestrator.settings.descriptions import ONE_LANE_AGENTS
from orchestrator.settings.model import FINAL_TASK, Settings, TaskSettings
from orchestrator.system.git import Git
from orchestrator.text import one_line

_NAMED = 4


class Row(NamedTuple):
    rule: TaskRule
    title: str | None
    touches: list[str]
    status: str = "pending"
    closed: bool = False


def settings_lines(
    repo: Path, settings: Settings, closed: Mapping[str, str] | None = None
) -> Iterator[str]:
    """`closed` has the status of each task that is over."""
    tasks, closed, rows = settings.planned_tasks(), closed or {}, []
    problem = load_config(repo).subagents_off
    apart = set() if problem else parallel_safe(tasks, settings.shared, closed)
    for t in tasks:
        rule = _rule(settings, t.id, t.needs, t.touches, t.id in apart)
        rows.append(Row(rule, t.title, t.touches, closed.get(t.id, "pending"), t.id in closed))
    yield from _graph_lines(rows)
    yield from _lane_lines(rows, settings, problem)


def contract_lines(ledger: Ledger, settings: Settings, skipped: set[str]) -> Iterator[str]:
    contract, rows = ledger.contract, []
    problem = ledger.delegation_problem()
    for task in contract["tasks"]:
        name, touches = task["id"], task["touched_surface"]
        status = "skipped" if name in skipped else ledger.status(name)
        apart = not problem and task.get("parallel_safe", False)
        rule = _rule(settings, name, task["prerequisites"], touches, apart)
        rows.append(Row(rule, task["title"], touches, status, status in ("completed", "skipped")))
    # Our last task gets a lane only if a gate fails.
    working = [row for row in rows if settings.plan or row.rule.id != FINAL_TASK]
    yield from _graph_lines(rows)
    yield from _lane_lines(working, settings, problem)


def _rule(
    settings: Settings, name: str, needs: list[str], touches: list[str], apart: bool
) -> TaskRule:
    declared, has_child = settings.task(name), any(c.task == name for c in settings.children)
    laneless = has_child and bool(settings.plan or is_records_only(touches))
    locks = frozenset(declared.locks)
    rule = TaskRule(name, tuple(needs), apart, declared.agent, locks=locks, laneless=laneless)
    return replace(
        rule, works_alone=not settings.plan and name != FINAL_TASK and works_alone(touches)
    )


def needs_lines(ledger: Ledger, settings: Settings, escalated: list[str]) -> Iterator[str]:
    contract, able = ledger.contract, abilities(ledger, settings)
    for limit in ledger.limits(able):
        if limit.meter:
            yield f"limit {limit.id}: {limit.limit:g} {limit.unit}, {limit.mode}"
    delegation = () if ledger.generation.lacks("delegation") else ("agent_delegation",)
    others = OtherWriters(ledger.folder, ledger.iter_events())
    found = [
        *others.holds(ledger.holds(able)),
        *others.without_ours(ledger.needs(grants=(*WORKING_GRANTS, *delegation))),
    ]
    for task in contract["tasks"]:
        found += list(others.needs(task["id"], found, Git(ledger.repo)))
    # The lead runs controls itself, and agents evaluate invariants.
    ours = {("control", "completion"), ("invariant", "completion")}
    needs = [need for need in dict.fromkeys(found) if (need.kind, need.blocks) not in ours]
    yield "These will need you:" if needs or escalated else "Nothing will need you."
    for line in escalated:
        yield f"  {line}"
    for need in needs:
        if need.subject in delegation:
            when = "for tasks to run side by side"
        else:
            verb = "starts" if need.blocks == "start" else "is done"
            when = f"before {need.task or 'any task'} {verb}"
        yield f"  {when}: {need.reason}\n    {need.command}"


def _graph_lines(rows: Sequence[Row]) -> Iterator[str]:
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
            place = "alone" if rule.works_alone else "in the executor lane"
            notes += [] if rule.delegable or rule.laneless or closed else [place]
            named = f" ({one_line(title, 50)})" if title and title != rule.id[2:] else ""
            yield f"  {rule.id}: {'; '.join(notes)}{named}"


def _lane_lines(rows: Sequence[Row], settings: Settings, problem: str | None) -> Iterator[str]:
    """`problem` says why no task may be delegated, if none may."""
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
            if name == "touches" and problem:
                cause, remedy = problem, "allow delegation there"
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
            return _overlap(
                graph, rows, settings.shared
            ), "give tasks `touches` that do not overlap"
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


def _overlap(graph: Graph, rows: list[Row], shared: list[str] | None) -> str:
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
            if not parallel_safe(pair, shared):
                more = f"; {len(sharing)} tasks share the executor lane" if sharing[2:] else ""
                return f"{first.rule.id} ({paths[0]}) overlaps {other.rule.id} ({paths[1]}){more}"
    return f"not parallel_safe: {_first_few([row.rule.id for row in sharing])}"


def _first_few(names: Sequence[str], most: int = _NAMED) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return one_line(", ".join(names[:most]), 600) + rest
