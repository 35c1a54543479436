"""Noticing that nobody leads."""

from typing import NamedTuple

from orchestrator.plan.layout import Layout
from orchestrator.plan.records import Seat
from orchestrator.system.clock import AwakeClock

TICK = 0.5
BEAT = 1.0
LEASE = 4.0
# How long each place in the line waits for the one before it.
TURN = 1.5


class Vacancy(NamedTuple):
    reason: str
    seconds: float


class Lookout:
    """Ask it every `TICK`. It counts in this process's own awake time."""

    def __init__(self, layout: Layout) -> None:
        self._beat_file = layout.beat_file
        self._clock = AwakeClock(TICK)
        self._sign: object = None
        self._since = 0.0

    def vacancy(self, seat: Seat) -> Vacancy | None:
        if seat.lead is None or seat.released:
            return None
        occupied, now = seat.occupied, self._clock.now()
        beat = self._beat_file.stat().st_mtime_ns if self._beat_file.exists() else None
        if (sign := (seat, occupied, beat)) != self._sign:
            self._sign, self._since = sign, now
        unchanged = now - self._since
        if seat.handover:
            return Vacancy(f"{seat.handover.to} did not accept the handover", unchanged)
        if not occupied:
            return Vacancy(f"{seat.lead.address} is gone", unchanged)
        if unchanged >= LEASE:
            return Vacancy(f"{seat.lead.address} was silent for {LEASE:g} s", unchanged - LEASE)
        return None
