"""From a reading and a cap to a verdict, and the line that reports it."""

from dataclasses import dataclass

from capacity.accounts import profile_name
from capacity.readings import Reading
from capacity.thresholds import Thresholds, Verdict

_NO_READING = Reading(None)


@dataclass(frozen=True, slots=True)
class Assessment:
    """`capped` says a cap applies, even one above the reading; `measured`, that a figure exists."""

    verdict: Verdict
    headroom: float | None
    capped: bool
    resets_at: float | None
    measured: bool


def assess(
    reading: Reading | None, *, cap: int | None, thresholds: Thresholds, now: float
) -> Assessment:
    if reading is None or (reading.resets_at is not None and reading.resets_at <= now):
        reading = _NO_READING
    headroom = reading.headroom
    if headroom is not None and cap is not None:
        headroom = min(headroom, float(cap))
    cap_verdict = Verdict.OK if cap is None else thresholds.verdict(cap)

    if reading.rate_limited:
        verdict = Verdict.CRITICAL
    elif headroom is not None:
        verdict = thresholds.verdict(headroom)
    else:
        # A cap can say that little is left, never that much is.
        verdict = Verdict.UNKNOWN if cap_verdict is Verdict.OK else cap_verdict

    # No reset ends a cap, so an account that its cap makes critical has none worth waiting for.
    resets_at = None if cap_verdict is Verdict.CRITICAL else reading.resets_at
    return Assessment(verdict, headroom, cap is not None, resets_at, headroom is not None)


def capacity_line(assessment: Assessment, profile: str) -> str:
    """The last line of a lane's message, such as `capacity=ok 64% @work1`."""
    figure = "" if assessment.headroom is None else f" {int(assessment.headroom)}%"
    return f"capacity={assessment.verdict}{figure} @{profile_name(profile)}"
