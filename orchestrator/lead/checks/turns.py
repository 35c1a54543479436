"""Lets checks run side by side, and one that has failed run again with no other beside it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Turns:
    def __init__(self) -> None:
        self._change = threading.Condition()
        # These are the turns that run or wait, in their order, and whether each is to be alone.
        self._line: dict[object, bool] = {}

    @contextmanager
    def taken(self, *, alone: bool, check: Callable[[], None]) -> Iterator[None]:
        """`check` is called while waiting, and raises to end the wait."""
        turn = object()
        try:
            with self._change:
                self._line[turn] = alone
                while self._is_held_up(turn):
                    self._change.wait(0.2)
                    check()
            yield
        finally:
            with self._change:
                del self._line[turn]
                self._change.notify_all()

    def _is_held_up(self, turn: object) -> bool:
        ahead = list(self._line.values())[: list(self._line).index(turn)]
        return bool(ahead) if self._line[turn] else any(ahead)
