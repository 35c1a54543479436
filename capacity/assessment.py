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
    """The reading's own verdict and thresholds come first. `cap` can only make that worse."""
    thresholds = (reading and reading.thresholds) or thresholds
    if reading is None or (reading.resets_at is not None and reading.resets_at <= now):
        reading = _NO_READING
    headroom, verdict = reading.headroom, _verdict(reading, thresholds)
    if headroom is not None and cap is not None:
        headroom = min(headroom, float(cap))
    cap_verdict = Verdict.OK if cap is None else thresholds.verdict(cap)
    # A cap can say that little is left, never that much is.
    if cap_verdict is not Verdict.OK and verdict is not Verdict.CRITICAL:
        verdict = cap_verdict

    # No reset ends a cap, so an account that its cap makes critical has none worth waiting for.
    resets_at = None if cap_verdict is Verdict.CRITICAL else reading.resets_at
    capped = cap is not None or reading.capped
    return Assessment(verdict, headroom, capped, resets_at, headroom is not None)


def _verdict(reading: Reading, thresholds: Thresholds) -> Verdict:
    if reading.rate_limited:
        return Verdict.CRITICAL
    if reading.headroom is not None:
        return reading.verdict or thresholds.verdict(reading.headroom)
    return Verdict.UNKNOWN if reading.verdict is Verdict.OK else reading.verdict or Verdict.UNKNOWN


def capacity_line(assessment: Assessment, profile: str) -> str:
    """The last line of a lane's message, such as `capacity=ok 64% @work1`."""
    figure = "" if assessment.headroom is None else f" {int(assessment.headroom)}%"
    return f"capacity={assessment.verdict}{figure} @{profile_name(profile)}"
