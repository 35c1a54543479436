"""Noticing that nobody leads."""

import os
import selectors
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.plan.layout import Layout
from orchestrator.system.clock import AwakeClock

if TYPE_CHECKING:
    from orchestrator.plan.records import LeadStatus

TICK = 0.5
BEAT = 1.0
LEASE = 4.0
# How long each place in the line waits for the one before it.
TURN = 1.5
DOZE = 10.0


class Vacancy(NamedTuple):
    reason: str
    seconds: float


class VacancyWatch:
    """Ask it every `TICK`. It counts in this process's own awake time."""

    def __init__(self, layout: Layout) -> None:
        self._beat_file = layout.beat_file
        self._clock = AwakeClock(TICK)
        self._sign: object = None
        self._beat: int | None = None
        self._since = 0.0

    def doze(self, alarm: int) -> None:
        """Watch only the beat, until the lead misses one or closes the pipe `alarm`, or for `DOZE`.

        A deputy loads its code afterwards: a term's start is busy, and a short term never needs it.
        """
        with selectors.DefaultSelector() as selector:
            selector.register(alarm, selectors.EVENT_READ)
            while self._clock.now() < DOZE and self._silence() < 2 * BEAT:
                if selector.select(TICK):
                    break
        os.close(alarm)

    def vacancy(self, status: "LeadStatus") -> Vacancy | None:
        if status.lead is None or status.released:
            return None
        occupied = status.occupied
        # A living lead's silence during the doze counts.
        goes_on = self._sign is None and occupied and not status.handover
        if (status, occupied) != self._sign and not goes_on:
            self._since = self._clock.now()
        self._sign, unchanged = (status, occupied), self._silence()
        if status.handover:
            return Vacancy(f"{status.handover.to} did not accept the handover", unchanged)
        if not occupied:
            return Vacancy(f"{status.lead.address} is gone", unchanged)
        if unchanged >= LEASE:
            return Vacancy(f"{status.lead.address} was silent for {LEASE:g} s", unchanged - LEASE)
        return None

    def _silence(self) -> float:
        now = self._clock.now()
        beat = self._beat_file.stat().st_mtime_ns if self._beat_file.exists() else 0
        if beat != self._beat:
            self._beat, self._since = beat, now
        return now - self._since
