"""Gives landings their turns to run the tests, and lets those that wait share one run."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.core import batches
from orchestrator.core.results import RunResult


class SharedRun(NamedTuple):
    """The run on a batch's last commit. The results are None if the plan has no `test`."""

    commit: str
    before: RunResult | None
    after: RunResult | None


@dataclass(eq=False)
class Member(batches.Candidate):
    changed: Collection[str] = ()
    shared: SharedRun | None = None


class Batches:
    def __init__(self, width: Callable[[], int]) -> None:
        self._width, self._change = width, threading.Condition()
        self._waiting: list[Member] = []
        # These are the batches that have a turn, and the members of those that are not yet judged.
        self._running: dict[Member, list[Member]] = {}
        self._taken: set[Member] = set()

    def wait(self, member: Member, while_waiting: Callable[[], None]) -> list[Member]:
        """Return the batch that this member is to test, or nothing if another's run has done."""
        try:
            with self._change:
                self._waiting.append(member)
            while True:
                with self._change:
                    self._give_turns()
                    if member.shared or member in self._running:
                        return self._running.get(member, [])
                while_waiting()
                with self._change:
                    self._change.wait_for(lambda: member.shared or member in self._running, 0.2)
        except BaseException:
            with self._change:
                # It may have been given a turn just now.
                self._taken.difference_update(self._running.pop(member, ()))
            raise
        finally:
            with self._change:
                self._waiting.remove(member)
                self._give_turns()

    def end_turn(self, member: Member) -> None:
        with self._change:
            self._running.pop(member, None)
            self._give_turns()

    @contextmanager
    def judging(self, batch: list[Member]) -> Iterator[None]:
        """Afterwards, those that have not been given the run wait for another."""
        try:
            yield
        finally:
            with self._change:
                if len(batch) > 1 and not batch[-1].shared:
                    batches.bisect(batch)
                self._taken.difference_update(batch)
                self.end_turn(batch[-1])
                self._change.notify_all()

    def _give_turns(self) -> None:
        while True:
            waiting = [m for m in self._waiting if not (m in self._taken or m.shared)]
            batch = batches.next_batch(waiting, self._width() - len(self._running))
            if not batch:
                return
            self._taken.update(batch)
            self._running[batch[-1]] = batch
            self._change.notify_all()
