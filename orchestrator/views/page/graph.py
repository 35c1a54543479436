"""Lays out the tasks as a graph, with what comes first on the left."""

import graphlib
import statistics
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from orchestrator.core.state import State
from orchestrator.core.tasks import Task

MOST_NODES = 120
WIDTH, HEIGHT = 156, 44
_ACROSS, _DOWN, _MARGIN = WIDTH + 44, HEIGHT + 12, 4


class Node(NamedTuple):
    task: Task
    x: int
    y: int
    is_critical: bool


class Edge(NamedTuple):
    path: str
    is_critical: bool


class Graph(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]
    width: int
    height: int


def lay_out(state: State, critical_path: Sequence[str]) -> Graph:
    shown, critical = _chosen(state, set(critical_path)), set(pairwise(critical_path))
    needs = {name: [n for n in state.tasks[name].rule.needs if n in shown] for name in shown}
    depth: dict[str, int] = {}
    before: dict[str, set[str]] = {}
    for name in graphlib.TopologicalSorter(needs).static_order():
        depth[name] = 1 + max((depth[need] for need in needs[name]), default=-1)
        implied = {each for need in needs[name] for each in before[need]}
        before[name] = implied.union(needs[name])
        needs[name] = [need for need in needs[name] if need not in implied]
    columns: dict[int, list[str]] = defaultdict(list)
    for name in shown:
        columns[depth[name]].append(name)
    nodes: dict[str, Node] = {}
    for column, names in sorted(columns.items()):
        # Near its prerequisites, a task's edges cross fewer others.
        names.sort(key=lambda name: statistics.fmean([nodes[n].y for n in needs[name]] or [0]))
        for row, name in enumerate(names):
            place = _MARGIN + column * _ACROSS, _MARGIN + row * _DOWN
            nodes[name] = Node(state.tasks[name], *place, name in critical_path)
    edges = [
        Edge(_curve(nodes[need], nodes[name]), (need, name) in critical)
        for name in shown
        for need in needs[name]
    ]
    width = max((node.x for node in nodes.values()), default=0) + WIDTH + _MARGIN
    height = max((node.y for node in nodes.values()), default=0) + HEIGHT + _MARGIN
    return Graph(list(nodes.values()), edges, width, height)


def _chosen(state: State, critical: set[str]) -> dict[str, None]:
    """Of a large plan, take the tasks that are under way, and those that are next."""
    if len(state.tasks) <= MOST_NODES:
        return dict.fromkeys(state.tasks)
    still_open = [task for task in state.tasks.values() if not task.closed]
    depth: dict[str, int] = {}
    needs = {task.id: state.open_needs(task) for task in still_open}
    for name in graphlib.TopologicalSorter(needs).static_order():
        depth[name] = 1 + max((depth[need] for need in needs[name]), default=0)
    still_open.sort(key=lambda task: (not task.begun, depth[task.id], task.id not in critical))
    return dict.fromkeys(task.id for task in still_open[:MOST_NODES])


def _curve(source: Node, target: Node) -> str:
    x1, y1, x2, y2 = source.x + WIDTH, source.y + HEIGHT // 2, target.x, target.y + HEIGHT // 2
    # It bends only in the last gap, so that a long edge keeps to its row.
    bend = x2 - (_ACROSS - WIDTH)
    middle = (bend + x2) // 2
    return f"M{x1} {y1}H{bend}C{middle} {y1} {middle} {y2} {x2} {y2}"
