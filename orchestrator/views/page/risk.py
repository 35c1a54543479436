"""Says why a task deserves a reader's time, and orders the tasks by that."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.core.tasks import Task
from orchestrator.views.changes import Change

SERIOUS = 20
_LARGE = 400


class Risk(NamedTuple):
    weight: int
    reason: str


def risks(task: Task, changes: Sequence[Change]) -> list[Risk]:
    return sorted(_risks(task, changes), key=lambda risk: -risk.weight)


def riskiest_first(tasks: Iterable[Task], changes: Mapping[str, Sequence[Change]]) -> list[Task]:
    """Tasks that have not begun, or were given up, have nothing to review, and come last."""

    def order(task: Task) -> tuple[bool, float]:
        size = sum(each.lines for each in changes[task.id])
        weight = sum(risk.weight for risk in _risks(task, changes[task.id])) + math.log2(1 + size)
        return task.skipped or not task.begun, -weight

    return sorted(tasks, key=order)


def _risks(task: Task, changes: Sequence[Change]) -> Iterator[Risk]:
    landing, verdict = task.landing, task.review.verdict
    if task.skipped:
        return
    found = (
        (task.needs_developer, 1000, "needs you"),
        (landing.closed_by == "accepted", 50, "accepted without its evidence"),
        (landing.evidence and landing.evidence.changed_checks, 40, "altered checks"),
        (task.is_unproved, 30 if landing.closed_by == "gates" else 20, "not proved"),
        (verdict and verdict.state == "critical", 30, "critical finding"),
        (landing.unreviewed and not task.rule.needs_no_proof, 15, "not reviewed"),
        (task.past.own_question, 15, "open question"),
        (task.past.decisions, 10, "decided by its agent"),
        (task.adjustments.granted, 10, "wider than planned"),
        (landing.flaky, 10, "flaky tests"),
        (any(each.binaries for each in changes), 20, "binary files"),
        (sum(each.lines for each in changes) >= _LARGE, 10, "large"),
        (task.past.denied, 5, "denied a tool"),
        (task.attempts > 1, min(3 * task.attempts, 15), f"{task.attempts} attempts"),
    )
    yield from (Risk(weight, reason) for applies, weight, reason in found if applies)
