"""Deadlines that do not run out while the machine sleeps."""

import time


class AwakeClock:
    """Seconds that this process has seen pass.

    Its owner reads it at least every `tick` seconds, so a longer gap means that the process was
    frozen, probably along with whatever it is watching.
    """

    def __init__(self, tick: float) -> None:
        self._longest_gap = tick * 2
        self._last = time.monotonic()
        self._awake = 0.0

    def now(self) -> float:
        moment = time.monotonic()
        self._awake += min(moment - self._last, self._longest_gap)
        self._last = moment
        return self._awake
