"""Finds the few tasks that a step must look at, however many the plan has."""

from collections.abc import Mapping
from typing import NamedTuple

from orchestrator.core.tasks import Task


class Frontier(NamedTuple):
    """The open tasks that could move. It stays valid until a task begins or closes."""

    # These tasks have begun and are still open.
    begun: list[Task]
    # These have begun, and all their prerequisites are closed.
    free: list[Task]
    # These are ready for their first lane. The most urgent comes first.
    fresh: list[Task]
    all_closed: bool

    @classmethod
    def of(cls, tasks: Mapping[str, Task], rank: Mapping[str, int]) -> "Frontier":
        closed = {name for name, task in tasks.items() if task.closed}
        still_open = [task for name, task in tasks.items() if name not in closed]
        free = [task for task in still_open if closed.issuperset(task.rule.needs)]
        return cls(
            begun=[task for task in still_open if task.begun],
            free=[task for task in free if task.begun],
            fresh=sorted((task for task in free if not task.begun), key=lambda t: rank[t.id]),
            all_closed=not still_open,
        )
