"""The merge train: each landing is gated on top of those ahead of it, all at the same time.

A result counts only once its car is at the front and the branch is exactly what it was built on.
"""

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from orchestrator.system.processes import end_marked


class Derailed(Exception):
    """What this car was built on will not land, so its result says nothing."""


class Train:
    def __init__(self, head: Callable[[], str], marker: str) -> None:
        self.head = head
        self.cars: list[Car] = []
        self.changed = threading.Condition()
        self.markers = (f"{marker}_RIDE{number}" for number in itertools.count())

    @contextmanager
    def boarded(self) -> Iterator["Car"]:
        car = Car(self)
        with self.changed:
            self.cars.append(car)
        try:
            yield car
        finally:
            car.leave()


class Car:
    def __init__(self, train: Train) -> None:
        self._train, self._changed = train, train.changed
        self.base = ""
        # What the car behind builds on.
        self._offer: str | None = None
        self._riding = self._left = False
        # Its gates carry this, so that those of one ride can be ended and no others.
        self.marker = ""

    def depart(self) -> str:
        """Begin a ride, and give the commit to build on."""
        with self._changed:
            self._withdraw()
            self._changed.wait_for(lambda: not (ahead := self._ahead()) or ahead._offer)
            self._riding, self.marker = not self._left, next(self._train.markers)
            base = ahead._offer if (ahead := self._ahead()) else None
        self.base = base or self._train.head()
        self.check()
        return self.base

    def offer(self, commit: str | None) -> None:
        """Say what will land. With None nothing will, and those behind build on this one's base."""
        with self._changed:
            self.check()
            if self._offer != (commit := commit or self.base):
                self._withdraw()
                self._offer = commit
                self._changed.notify_all()

    def check(self) -> None:
        if not self._riding:
            raise Derailed

    def arrive(self) -> None:
        """Wait until those ahead are through, and have left the branch as this car expected."""
        with self._changed:
            self._changed.wait_for(lambda: not self._riding or not self._ahead())
            self.check()
        if self._train.head() != self.base:
            raise Derailed

    def landed(self) -> None:
        self.base = self._offer or self.base

    def leave(self) -> None:
        with self._changed:
            if self._offer != self.base:
                self._withdraw()
            self._train.cars.remove(self)
            self._riding, self._left = False, True
            self._changed.notify_all()

    def _ahead(self) -> "Car | None":
        cars = self._train.cars
        return None if self._left or cars[0] is self else cars[cars.index(self) - 1]

    def _withdraw(self) -> None:
        if self._offer is None or self._left:
            return
        self._offer = None
        for car in self._train.cars[self._train.cars.index(self) + 1 :]:
            if car._riding:
                threading.Thread(target=end_marked, args=[car.marker], daemon=True).start()
            car._riding, car._offer = False, None
        self._changed.notify_all()
