"""Finds the tasks that a consent checkpoint guards. DWP gives it only as a sentence."""

import re
from collections.abc import Collection

from ledger.contract import Contract
from ledger.progress import mentions

_EVERY_TASK = re.compile(
    r"\b(any|each|every|first) (task|work|change|edit)s?\b|\banything\b"
    r"|\b(before|to) (start|begin|proceed|execut)\w*( (the )?(plan|work))?\W*$"
    r"|\b(plan|work|execution) (start|begin)s\b",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"\btasks? #?([0-9]{1,4}(?:(?:,| and| or|, and) [0-9]{1,4})*)\b", re.I)
_STEP = re.compile(r"\b(?:before|prior to|ahead of|until)\b(.+)", re.I | re.DOTALL)
_STEM = 5
# These words are about the consent, or fit any task.
_GENERAL = frozenset(
    word[:_STEM]
    for word in """
    about after agree allow approval before change checkpoint commit confirm consent developer does
    explicit file files first from give given have human into make must need needed needs only owner
    permission person plan required sign step task tasks that their then there this user wait when
    with work
    """.split()  # noqa: SIM905
)


def guarded_tasks(contract: Contract, checkpoint: str, unfinished: Collection[str]) -> list[str]:
    """Return those that it names, or else those whose title shares a word with its step."""
    tasks = {n: task for n, task in enumerate(contract.tasks, 1) if task.id in unfinished}
    if named := [task.id for task in tasks.values() if mentions(task.id, checkpoint)]:
        return named
    numbers = {int(n) for each in _NUMBERED.findall(checkpoint) for n in re.findall(r"\d+", each)}
    if numbered := [task.id for number, task in tasks.items() if number in numbers]:
        return numbered
    if _EVERY_TASK.search(checkpoint):
        return [task.id for task in tasks.values()]
    step = _stems(found[1] if (found := _STEP.search(checkpoint)) else checkpoint)
    return [task.id for task in tasks.values() if _share(step, _stems(f"{task.title} {task.id}"))]


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in re.findall(r"[^\W_]{4,}", text.lower())} - _GENERAL


def _share(ours: set[str], theirs: set[str]) -> bool:
    """Return whether one word starts the other, as "drop" does "dropping"."""
    return any(a.startswith(b) or b.startswith(a) for a in ours for b in theirs)
