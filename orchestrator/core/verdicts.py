"""Decides what the result of a gate, a comparison or a review command means for a task."""

import re
from typing import Literal

from orchestrator.core.results import RunResult
from orchestrator.core.tasks import Task

# A model exits with 0 whatever it finds, and often formats its verdict as Markdown.
_VERDICT = re.compile(
    r"^(?:#+ )?[*_`]*REVIEW[*_`]*:[*_` ]*(clean|critical|error|incomplete)", re.M | re.I
)
_FINDINGS_CHARS = 4000


def owes_change(task: Task, *, may_change_nothing: bool, has_landed: bool) -> bool:
    """Return whether passing gates prove nothing unless the task has changed a file."""
    only_checks = task.rule.gates_first or task.landing.only_gates
    has_landed = has_landed and task.landing.sent_back is None
    return not (may_change_nothing or has_landed or only_checks)


def rejection(failed: RunResult | None, *, lacks_change: bool, unseen: str = "") -> str:
    """Return why the work may not land, given the first gate that does not count, if any.

    `unseen` tells of files that the agent made and the gates do not see.
    """
    if failed is None:
        return f"it changed nothing, so its gates prove nothing{unseen}"
    problem = f"passed without checking anything: {failed.vacuous}"
    if failed.failure:
        problem = f"{failed.failure}{unseen}"
    return f"{'it changed nothing, and ' * lacks_change}the gate `{failed.command}` {problem}"


def approves_checks(output: str) -> bool:
    """Return whether a review command has judged the change, which a mere exit code never shows."""
    return any(found[1].lower() == "clean" for found in _VERDICT.finditer(output))


def is_within(before: float, after: float, better: str, tolerance: float | str) -> bool:
    """Return whether a number is no worse than allowed. A tolerance such as "5%" is relative."""
    if isinstance(tolerance, str):
        tolerance = abs(before) * float(tolerance.rstrip("% ")) / 100
    worse_by = after - before if better == "lower" else before - after
    # It is rounded, so that a change of exactly the tolerance passes.
    return round(worse_by - tolerance, 9) <= 0


def read_review(exit_code: int, output: str) -> tuple[Literal["clean", "critical", "error"], str]:
    """Return the state of a review command's run, with the part of its output that explains it."""
    said = {found[1].lower(): found.start() for found in reversed([*_VERDICT.finditer(output)])}
    if "critical" in said or (exit_code == 1 and not said):
        start = min(said.get("critical", len(output)), max(len(output) - _FINDINGS_CHARS, 0))
        return "critical", output[start : start + _FINDINGS_CHARS]
    if exit_code or said.keys() - {"clean"}:
        return "error", output[-500:]
    return "clean", ""
