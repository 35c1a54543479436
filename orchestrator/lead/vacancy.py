"""Notices that nobody leads."""

from orchestrator.core import succession
from orchestrator.core.succession import Vacancy
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import LeadStatus
from orchestrator.system.clock import AwakeClock

# A waiting process looks this often, and a lead shows that it lives this often, in seconds.
TICK = 0.5
BEAT = 1.0


class VacancyWatch:
    """Times the lead's silence when asked every `TICK`. Time spent asleep does not count."""

    def __init__(self, layout: Layout) -> None:
        self._beat_file, self._clock = layout.beat_file, AwakeClock(TICK)
        self._seen: object = None
        self._since = 0.0

    def vacancy(self, status: LeadStatus) -> Vacancy | None:
        if status.lead is None or status.released:
            return None
        now, alive = self._clock.now(), status.occupied
        beat = self._beat_file.stat().st_mtime_ns if self._beat_file.exists() else 0
        if (status, alive, beat) != self._seen:
            self._seen, self._since = (status, alive, beat), now
        unchanged = now - self._since
        return succession.vacancy(status.lead, status.handover, alive=alive, unchanged=unchanged)
