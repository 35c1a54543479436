"""Works out how many lanes a plan can keep busy at once, and what limits that number.

The answer is the largest set of tasks of which no two exclude each other. Sets are bit masks.
"""

import graphlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.core.rules import TaskRule

# The search is exponential at worst. Past these bounds, it says "or more".
_MOST_COUNTED = 200
_MOST_STEPS = 300_000


class Count(NamedTuple):
    lanes: int
    exact: bool = True

    def __str__(self) -> str:
        return f"{self.lanes}{'' if self.exact else ' or more'}"


class Width(NamedTuple):
    at_once: Count
    # What each limit would allow if, beside `needs`, it were the only one.
    allowed_by: dict[str, Count]

    @property
    def held_back_by(self) -> list[str]:
        tight = [name for name, count in self.allowed_by.items() if count == self.at_once]
        if "needs" in tight:
            return ["needs"]
        # If no single limit explains the number, the limits explain it together.
        most = self.allowed_by["needs"].lanes
        return tight or [name for name, count in self.allowed_by.items() if count.lanes < most]


class Graph:
    """The order that `needs` puts tasks in. A need that is not among `tasks` counts as met."""

    def __init__(self, tasks: Sequence[TaskRule]) -> None:
        self.tasks = tasks
        self._bit = {task.id: 1 << index for index, task in enumerate(tasks)}
        self._needs = {t.id: [need for need in t.needs if need in self._bit] for t in tasks}
        order = list(graphlib.TopologicalSorter(self._needs).static_order())
        # From 1: how many tasks, itself included, must run one after another to finish it.
        self.step: dict[str, int] = {}
        before, after = dict.fromkeys(order, 0), dict.fromkeys(order, 0)
        for name in order:
            self.step[name] = 1 + max((self.step[need] for need in self._needs[name]), default=0)
            for need in self._needs[name]:
                before[name] |= before[need] | self._bit[need]
        for name in reversed(order):
            for need in self._needs[name]:
                after[need] |= after[name] | self._bit[name]
        self._in_order = {name: before[name] | after[name] for name in order}

    def are_ordered(self, one: str, other: str) -> bool:
        return bool(self._in_order[one] & self._bit[other])

    def longest_chain(self) -> list[str]:
        chain = [max(self.step, key=self.step.__getitem__)]
        while needs := self._needs[chain[-1]]:
            chain.append(max(needs, key=self.step.__getitem__))
        return chain[::-1]

    def width(self, lanes_of: Mapping[str, int], max_lanes: int) -> Width:
        """`lanes_of` gives, for each agent, the total number of lanes of its accounts."""
        executor = [self._mask(task for task in self.tasks if not task.delegable)]
        alone = self._mask(task for task in self.tasks if task.works_alone)
        by_lock: dict[str, int] = defaultdict(int)
        for task in self.tasks:
            for lock in task.locks:
                by_lock[lock] |= self._bit[task.id]
        locks, in_all = list(by_lock.values()), sum(lanes_of.values())
        pinned = any(task.agent for task in self.tasks)
        allowed = {
            "needs": self._largest([]),
            "touches": self._largest(executor, alone=alone) if any(executor) else None,
            "locks": self._largest(locks) if locks else None,
            "agent": self._largest([], lanes_of) if pinned else None,
            "seats": Count(in_all),
            "max_lanes": Count(max_lanes),
        }
        at_once = self._largest([*executor, *locks], lanes_of, min(in_all, max_lanes), alone)
        return Width(at_once, {name: count for name, count in allowed.items() if count})

    def _mask(self, tasks: Iterable[TaskRule]) -> int:
        return sum(self._bit[task.id] for task in tasks)

    def _largest(
        self,
        groups: list[int],
        lanes_of: Mapping[str, int] | None = None,
        enough: int | None = None,
        alone: int = 0,
    ) -> Count:
        """Count the most tasks that can run together, with at most one from each of `groups`."""
        excludes = [self._in_order[task.id] | self._bit[task.id] | alone for task in self.tasks]
        for index in _members(alone):
            excludes[index] = (1 << len(self.tasks)) - 1
        for group in groups:
            for index in _members(group):
                excludes[index] |= group
        agents = lanes_of or ()
        of_agent = {name: self._mask(t for t in self.tasks if t.agent == name) for name in agents}
        goal = min(enough or _MOST_COUNTED, _MOST_COUNTED)
        best = steps = 0
        in_use: Counter[str] = Counter()

        def room(candidates: int) -> int:
            """Count the candidates for which an account of their agent still has a lane."""
            return candidates.bit_count() - sum(
                max(0, (candidates & of_agent[name]).bit_count() - number + in_use[name])
                for name, number in (lanes_of or {}).items()
            )

        def extend(size: int, candidates: int) -> None:
            nonlocal best, steps
            best, steps = max(best, size), steps + candidates.bit_count()
            for index, bound in reversed(list(_bounds(candidates, excludes))):
                if best >= goal or size + min(bound, room(candidates)) <= best:
                    return
                if steps > _MOST_STEPS and best > size:
                    return
                agent, rest = self.tasks[index].agent or "", candidates & ~excludes[index]
                in_use[agent] += 1
                if lanes_of and in_use[agent] == lanes_of.get(agent):
                    rest &= ~of_agent[agent]
                extend(size + 1, rest)
                in_use[agent] -= 1
                candidates &= ~(1 << index)

        extend(0, self._mask(task for task in self.tasks if not task.laneless))
        return Count(best, best == enough or (best < goal and steps <= _MOST_STEPS))


def _bounds(candidates: int, excludes: list[int]) -> Iterator[tuple[int, int]]:
    """Yield each task with the most lanes that it and those before it could fill.

    They come in batches whose tasks all exclude each other, so a batch fills one lane.
    """
    batches = 0
    while candidates:
        batches, batch = batches + 1, candidates
        while batch:
            index = (batch & -batch).bit_length() - 1
            yield index, batches
            candidates ^= 1 << index
            batch &= excludes[index] & candidates


def _members(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1
