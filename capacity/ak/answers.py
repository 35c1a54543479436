"""What `ak` prints. Only the fields we use are read, since versions add others."""

import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import partial
from typing import Annotated, Literal, TypeVar

import pydantic

from capacity.accounts import Account, profile_name
from capacity.ak.process import AkFailure, one_line
from capacity.readings import CACHE_SECONDS, Reading
from capacity.thresholds import Thresholds, Verdict

_Line = Annotated[str, pydantic.BeforeValidator(lambda value: one_line(str(value)))]
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=([^\0]*)")
_SHORTEST_TTL, _LONGEST_TTL = 60, 24 * 3600
_LONGEST_PURPOSE = 80
_LONGEST_PLAIN_WORD = 23
_KEY_OPENINGS = ("sk-", "sk_", "ghp_", "gho_", "github_pat_", "xox", "AKIA", "eyJ")


class _Answer(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="ignore", frozen=True, defer_build=True)


class _AboutProfile(_Answer):
    profile: Annotated[str, pydantic.AfterValidator(profile_name)]

    def require_about(self, account: Account) -> None:
        if self.profile != account.profile:
            raise AkFailure(f"ak answered for @{self.profile} when asked for {account}")


class CapacityAnswer(_AboutProfile):
    format: Literal["capacity-v1"] = pydantic.Field(alias="schema")
    kind: str = pydantic.Field(min_length=1)
    status: _Line
    headroom_pct: float | None = pydantic.Field(None, ge=0, le=100, strict=True)
    resets_at: pydantic.AwareDatetime | None = None
    reason: _Line | None = None
    age_s: float = pydantic.Field(0, ge=0)
    capped: bool = False
    verdict: Verdict | None = None
    thresholds: Thresholds | None = None

    def reading(self, now: float) -> Reading:
        judged = partial(
            Reading, verdict=self.verdict, thresholds=self.thresholds, capped=self.capped
        )
        resets_at = self.resets_at.timestamp() if self.resets_at else None
        # ak counts a window past its reset as unused, yet still reports the old reset.
        if resets_at is not None and resets_at <= now:
            resets_at = None
        if self.status == "ok":
            return judged(self.headroom_pct, resets_at, reason=self.reason)
        reason = self.reason or self.status
        if self.status == "rate_limited":
            # A throttled quota endpoint names no reset; this is when ak will ask it again.
            retry_at = now + max(1, CACHE_SECONDS - self.age_s)
            return judged(None, resets_at or retry_at, rate_limited=True, reason=reason)
        return judged(None, reason=reason)


class Pick(_AboutProfile):
    """Whether `ak` would choose the account. It may choose one that is already critical."""

    eligible: bool
    reason: _Line | None = pydantic.Field(None, alias="excluded_reason")
    leases: int = pydantic.Field(0, ge=0)

    @property
    def is_refused_over_a_lease(self) -> bool:
        return (self.reason or "").startswith("leased to ")


class Picks(_Answer):
    format: Literal["pick-v1"] = pydantic.Field(alias="schema")
    candidates: list[Pick] = pydantic.Field(min_length=1)


class Lease(_AboutProfile):
    owner: str
    expires_at: pydantic.AwareDatetime


class ListedLease(_AboutProfile):
    cli: str = pydantic.Field(min_length=1)
    kind: str | None = None
    owner: str

    @property
    def account(self) -> Account:
        return Account(self.kind or self.cli, self.profile)


class Leases(_Answer):
    format: Literal["leases-v1"] = pydantic.Field(alias="schema")
    leases: list[ListedLease]


class KindHealth(_Answer):
    """`logged_in` is about the default profile only, and None where `ak` cannot tell."""

    installed: bool = False
    version: _Line | None = None
    logged_in: bool | None = None


class Doctor(_Answer):
    """What `ak doctor` found. `profiles` lists the named profiles of each CLI.

    `keys` names the variables that hold a provider's key.
    """

    version: _Line
    kinds: dict[_Line, KindHealth] = {}
    profiles: dict[_Line, list[_Line]] = {}
    keys: list[_Line] = []
    permissions: _Line | None = None
    problems: list[_Line] = []


_AnswerT = TypeVar("_AnswerT", bound=_Answer)


def parse(model: type[_AnswerT], stdout: bytes) -> _AnswerT:
    try:
        return model.model_validate_json(stdout)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "output"
        detail = one_line(f"{where}: {problem['msg']}")
        raise AkFailure(f"ak's answer is not understood ({detail})") from None


def parse_variables(stdout: bytes) -> dict[str, str]:
    variables = {}
    for line in filter(None, os.fsdecode(stdout).split("\n")):
        if not (assignment := _ASSIGNMENT.fullmatch(line)):
            raise AkFailure("ak env printed a line that is not NAME=value")
        variables[assignment[1]] = assignment[2]
    return variables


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
