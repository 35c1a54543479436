"""Measures how fast lanes use up an account, and says when they must make for a safe point."""

from typing import NamedTuple

from capacity import Reading

# Readings are whole percents, so this much of one may not be there.
_ROUNDING = 1
# A rate rests on at least this many seconds of lanes' work, and this many percent.
_LEAST_WORK, _LEAST_USE = 240, 2
_RECENT = 8
# Lanes that share an account report out of order, and one reset is given with some jitter.
_OUT_OF_ORDER, _SAME_RESET = 2, 300
# However soon an agent is stopped, the requests that it has begun are charged.
_SHORTEST_STOP = 60
# A new lane reads in for about this long, and is of use only if it can go on after that.
_READING_IN = 120
# Neither keeps back more percent, so that a long grace or a wrong rate strands no full account.
_MOST_KEPT = 25


class Stretch(NamedTuple):
    """Between two readings, lanes worked for `work` seconds in all, and used `used` percent."""

    work: float
    used: float


class Meter(NamedTuple):
    """One account's use of its window. It counts lanes' seconds, so idle time lowers no rate."""

    headroom: float | None = None
    resets_at: float = 0
    read_at: float = 0
    stretches: tuple[Stretch, ...] = ()
    # This many lanes have run from `since` on. Between the reading and then, lanes did `work`.
    lanes: int = 0
    since: float = 0
    work: float = 0

    def with_lanes(self, change: int, now: float) -> "Meter":
        return self._replace(lanes=max(self.lanes + change, 0), since=now, work=self._work(now))

    def with_reading(self, reading: Reading, now: float) -> "Meter":
        if reading.headroom is None or reading.resets_at is None:
            return self
        afresh = Meter(reading.headroom, reading.resets_at, now, lanes=self.lanes, since=now)
        # A percent of another window is another amount of work.
        if self.headroom is None or abs(reading.resets_at - self.resets_at) > _SAME_RESET:
            return afresh
        used, work = self.headroom - reading.headroom, self._work(now)
        if used <= 0:
            return self if -used <= _OUT_OF_ORDER else afresh
        # What went while the account was mostly idle was used by somebody else.
        ours = [Stretch(work, used)] if 2 * work >= now - self.read_at else []
        stretches = (*self.stretches, *ours)
        # If readings come thick and fast, it takes more of them to know a rate.
        while len(stretches) > _RECENT and _rate(stretches[1:]):
            stretches = stretches[1:]
        return afresh._replace(stretches=stretches)

    @property
    def rate(self) -> float | None:
        """Return the percent that one lane uses in a second, or None if that is not known."""
        return _rate(self.stretches)

    def stop_at(self, grace: float, now: float, beside: int | None = None) -> float | None:
        """Return when what is left covers only `grace` seconds of work, which may be `now`.

        That is for the running lanes, or for a new lane `beside` so many others. Return None if
        the window resets before it runs out, or if only a new reading can tell.
        """
        rate = self.rate
        assert rate is not None and self.headroom is not None
        # Use goes on between readings. But a silent lane may only be waiting for its tests, so
        # no more is assumed than has gone between two readings before.
        most_unseen = max(stretch.used for stretch in self.stretches)
        unseen = min(rate * self._work(now), most_unseen)
        left = self.headroom - _ROUNDING - unseen
        burn = rate * (max(self.lanes, 1) if beside is None else beside + 1)
        if now + left / burn >= self.resets_at:
            return None
        needs = max(grace, _SHORTEST_STOP), 0 if beside is None else _READING_IN
        spare = left - sum(min(burn * seconds, _MOST_KEPT) for seconds in needs)
        return now + max(spare, 0) / burn if spare <= most_unseen - unseen else None

    def _work(self, now: float) -> float:
        return self.work + self.lanes * max(now - self.since, 0)


def _rate(stretches: tuple[Stretch, ...]) -> float | None:
    work, used, rates = 0.0, 0.0, []
    for stretch in reversed(stretches):
        work, used = work + stretch.work, used + stretch.used
        if work >= _LEAST_WORK and used >= _LEAST_USE:
            rates.append(used / work)
    # A burst counts at once, and a lull only when it has lasted.
    return max(rates, default=None)
