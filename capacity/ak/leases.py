"""Asking `ak` for a lease in terms it accepts, and what came of it."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

_SHORTEST_TTL, _LONGEST_TTL = 60, 24 * 3600
_LONGEST_PURPOSE = 80
_LONGEST_PLAIN_WORD = 23
_KEY_OPENINGS = ("sk-", "sk_", "ghp_", "gho_", "github_pat_", "xox", "AKIA", "eyJ")


class LeaseState(StrEnum):
    GRANTED = "granted"
    HELD = "held"
    UNAVAILABLE = "unavailable"


@dataclass(frozen=True, slots=True)
class LeaseResult:
    """`held` means by another owner. `unavailable` means that `ak` could not say."""

    state: LeaseState
    holder: str | None = None
    expires_at: float | None = None
    reason: str | None = None

    @property
    def granted(self) -> bool:
        return self.state is LeaseState.GRANTED


def held_by_another(complaint: str) -> LeaseResult:
    holder = until = None
    if found := re.search(r"leased to (\S+) until (\S+Z)", complaint):
        holder = found[1]
        with suppress(ValueError):
            until = datetime.fromisoformat(found[2]).timestamp()
    return LeaseResult(LeaseState.HELD, holder, until, complaint)


def lease_flags(ttl: float, purpose: str | None) -> list[str]:
    seconds = math.ceil(min(max(ttl, _SHORTEST_TTL), _LONGEST_TTL))
    note = _acceptable(purpose or "")
    return ["--ttl", f"{seconds}s", *(["--purpose", note] if note else [])]


def _acceptable(purpose: str) -> str:
    """ak refuses a whole lease over a word that resembles a key, as a long plan name does."""
    words: list[str] = []
    for word in re.findall(r"[\w./@-]+", purpose):
        if not word.startswith(_KEY_OPENINGS):
            words += re.findall(r"[^_-]+", word) if len(word) > _LONGEST_PLAIN_WORD else [word]
    plain = (w for w in words if len(w) <= _LONGEST_PLAIN_WORD and not w.startswith(_KEY_OPENINGS))
    return " ".join(plain)[:_LONGEST_PURPOSE]
