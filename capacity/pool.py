"""Choosing among the declared accounts."""

from collections.abc import Iterable
from dataclasses import dataclass

from capacity.accounts import Account
from capacity.assessment import Assessment
from capacity.thresholds import Verdict


@dataclass(frozen=True, slots=True)
class Candidate:
    """An account, how it stands, and how many lanes already use it."""

    account: Account
    assessment: Assessment
    in_use: int = 0


def rank(candidates: Iterable[Candidate], *, avoid_vendor: str | None = None) -> list[Candidate]:
    """The usable candidates, best first. Equals keep the order in which they were given."""

    def order(candidate: Candidate) -> tuple[bool, bool, bool, float, int]:
        assessment = candidate.assessment
        return (
            candidate.account.vendor == avoid_vendor,
            not assessment.measured,
            assessment.verdict == Verdict.LOW,
            -(assessment.headroom or 0) / (1 + candidate.in_use),
            candidate.in_use,
        )

    return sorted(filter(_usable, candidates), key=order)


def soonest_reset(candidates: Iterable[Candidate]) -> float | None:
    """When the first of the unusable candidates has room again, if that is known."""
    resets = (each.assessment.resets_at for each in candidates if not _usable(each))
    return min((at for at in resets if at is not None), default=None)


def _usable(candidate: Candidate) -> bool:
    return candidate.assessment.verdict != Verdict.CRITICAL
