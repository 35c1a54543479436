"""Decides what stands in for the developer's word when a task of a DWP contract closes."""

from collections.abc import Iterable

from orchestrator.core.evidence import Evidence
from orchestrator.core.tasks import Task

REVIEWER = "reviewer"


def invariants_held(task: Task, declared: Iterable[str], *, by_lane: bool) -> dict[str, str]:
    """Return the invariants that an agent has found to hold, each with that agent.

    A reviewer's lane is told to refuse work that breaks one. Silence is no evaluation.
    """
    found = {}
    for name in declared:
        if name in task.past.invariants and not task.landing.by_hand:
            found[name] = task.past.accounts[-1]
        elif by_lane:
            found[name] = REVIEWER
    return found


def verification(task: Task, evidence: Evidence, *, is_reviewed: bool) -> str | None:
    """Return what shows that a task without gates is done, or None if only a person can."""
    if task.rule.reviews_all:
        return "the plan's gates pass on its final state"
    if task.child.pin:
        return "its child plan is done"
    if evidence.proof:
        return "a check fails without its change, and passes with it"
    if is_reviewed:
        return "its review is clean"
    return "the developer has accepted it" if "review" in task.landing.waived else None
