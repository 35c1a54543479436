"""Advises whether to go on, prepare or hand off, and which account to use next."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from capacity.accounts import Account
from capacity.assessment import Assessment
from capacity.thresholds import Verdict

_DEFAULT_CONTEXT_LIMIT = 60.0
_PERCENTAGE = re.compile(r"(?<![0-9.])([0-9]{1,3}(?:\.[0-9]+)?)\s*%")


class Decision(StrEnum):
    CONTINUE = "continue"
    PREPARE = "prepare"
    HANDOFF = "handoff"


@dataclass(frozen=True, slots=True)
class Advice:
    """A handoff's reason is the one to write in its packet, or `pending_packet` if one exists."""

    decision: Decision
    reason: str


_DECISION_OF = {
    Verdict.OK: Decision.CONTINUE,
    Verdict.UNKNOWN: Decision.CONTINUE,
    Verdict.LOW: Decision.PREPARE,
    Verdict.CRITICAL: Decision.HANDOFF,
}


def decide(
    assessment: Assessment,
    *,
    context_pct: float | None = None,
    context_limit: float = _DEFAULT_CONTEXT_LIMIT,
    pending_packet: bool = False,
) -> Advice:
    if pending_packet:
        return Advice(Decision.HANDOFF, "pending_packet")
    if context_pct is not None and context_pct >= context_limit:
        return Advice(Decision.HANDOFF, "context_pressure")
    return Advice(_DECISION_OF[assessment.verdict], f"capacity_{assessment.verdict}")


def context_limit(contract: Mapping[str, object]) -> float:
    """The first percentage in the contract's `scheduling.handoff.fresh_context`, else 60."""
    match contract:
        case {"scheduling": {"handoff": {"fresh_context": str(rule)}}}:
            found = _PERCENTAGE.search(rule)
            # At 0% every successor would hand off before its first step.
            if found and 0 < float(found[1]) <= 100:
                return float(found[1])
    return _DEFAULT_CONTEXT_LIMIT


@dataclass(frozen=True, slots=True)
class Candidate:
    """An account, how it stands, how many lanes already use it, and whether `ak` would pick it."""

    account: Account
    assessment: Assessment
    in_use: int = 0
    eligible: bool = True


def rank(candidates: Iterable[Candidate], *, avoid_vendor: str | None = None) -> list[Candidate]:
    """The usable candidates, best first. Equals keep the order in which they were given."""

    def order(candidate: Candidate) -> tuple[float, ...]:
        assessment = candidate.assessment
        return (
            candidate.account.exclusive and candidate.in_use > 0,
            candidate.account.vendor == avoid_vendor,
            not assessment.measured,
            not candidate.eligible,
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
