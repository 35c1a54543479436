"""Decides which landings share one run of the tests, and whether that run speaks for them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from orchestrator.core.results import RunResult, new_failures, not_run


@dataclass(eq=False)
class Candidate:
    """A landing that waits for its turn to run the tests."""

    base: str
    commit: str
    # It may share a run with this many landings in all. With None, there is no limit.
    most: int | None = None

    def fits(self, size: int) -> bool:
        return self.most is None or size <= self.most


C = TypeVar("C", bound=Candidate)


def next_batch(waiting: Sequence[C], free_turns: int) -> list[C]:
    """Return those to test next, in the order of the queue. The run is made on the last."""
    if not waiting or free_turns < 1:
        return []
    commits = {each.commit for each in waiting if each.commit != each.base}
    batch = [next(each for each in waiting if each.base not in commits)]
    while len(waiting) > free_turns:
        behind = (each for each in waiting if each.base == batch[-1].commit and each not in batch)
        following = next((each for each in behind if each.most != 1), None)
        if following is None or not all(each.fits(len(batch) + 1) for each in (*batch, following)):
            break
        batch.append(following)
    return batch


def bisect(batch: Sequence[Candidate]) -> None:
    """Have a batch that has failed tested in halves. The last keeps the run that it has."""
    for each in batch:
        each.most = len(batch) // 2
    batch[-1].most = 1


def speaks_for_all(before: RunResult, after: RunResult) -> bool:
    """Return whether nothing differs for which one landing would have to answer."""
    is_same = bool(before.failure) == bool(after.failure) and not after.is_dead
    is_same = is_same and set(before.having("failed")) == set(after.having("failed"))
    is_same = is_same and set(after.rewritten) <= set(before.rewritten)
    # One of them may have turned off a test that another has added.
    is_same = is_same and set(after.having("skipped")) <= set(before.having("skipped"))
    return is_same and not (new_failures(before, after, ()) or any(not_run(before, after)))
