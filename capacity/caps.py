"""Caps: limits that lower an account's reading and can never raise it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from capacity.accounts import KEY_PROVIDER_OF_CLI, KINDS, PROVIDERS, Account, payer_of, profile_name
from capacity.errors import CapacityError

_ENTRY = re.compile(r"(?P<prefix>[^@=]+)?@(?P<profile>[a-z0-9][^@=]*)=(?P<percent>[0-9]{1,3})")
# `ak` also takes the name of a CLI's program for its kind.
_KIND_OF_PROGRAM = {"agent": "cursor", "agy": "antigravity", "cursor-agent": "cursor"}


@dataclass(frozen=True, slots=True)
class Cap:
    """At most `percent` headroom for a profile: on every agent, or on those `prefix` names."""

    profile: str
    percent: int
    prefix: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "profile", profile_name(self.profile))
        if not 0 <= self.percent <= 100:
            raise CapacityError(f"the cap {self} is not a percentage from 0 to 100")

    def __str__(self) -> str:
        return f"{self.prefix or ''}@{self.profile}={self.percent}"

    def matches(self, account: Account) -> bool:
        if self.profile != account.profile:
            return False
        if not self.prefix:
            return True
        agent = account.agent.lower()
        # Kinds on one provider share its quota, so capping one of them caps them all.
        return payer_of(self.prefix.lower()) in (payer_of(agent), KEY_PROVIDER_OF_CLI.get(agent))


def parse_caps(text: str, *, extra_prefixes: Iterable[str] = ()) -> tuple[Cap, ...]:
    """Read `[prefix]@profile=N,...`. One bad entry refuses all: a typo must not lift a cap."""
    if not text.strip():
        return ()
    prefixes = KINDS | PROVIDERS | {name.lower() for name in extra_prefixes}
    return tuple(_parse_entry(entry.strip().lower(), prefixes) for entry in text.split(","))


def _parse_entry(entry: str, prefixes: frozenset[str]) -> Cap:
    match = _ENTRY.fullmatch(entry)
    if match is None:
        raise CapacityError(
            f"{entry[:60]!r} is not a cap: write [agent]@profile=N with N from 0 to 100, "
            "such as @work1=8, and put commas between caps"
        )
    prefix = match["prefix"]
    if prefix not in prefixes:
        prefix = _KIND_OF_PROGRAM.get(prefix, prefix)
    if prefix is not None and prefix not in prefixes:
        raise CapacityError(
            f"the cap {entry[:60]!r} names no known agent or provider; "
            f"use one of {', '.join(sorted(prefixes))}, or none to cap the profile on every agent"
        )
    return Cap(match["profile"], int(match["percent"]), prefix)


def lowest_cap(account: Account, caps: Iterable[Cap]) -> int | None:
    return min((cap.percent for cap in caps if cap.matches(account)), default=None)
