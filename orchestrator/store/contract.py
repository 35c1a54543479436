"""The interface of a store. `tests/store` tests SQLite and PostgreSQL against it."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from capacity import Account
from orchestrator.errors import CommandError, Unavailable
from orchestrator.system.processes import Process, any_marked


class StoreError(CommandError):
    pass


class StoreAway(StoreError, Unavailable):
    """The store cannot be reached for now. The last write may or may not have happened."""


class LoginLease(NamedTuple):
    # One for each lane that may use the login at once.
    seats: Sequence[str]
    owner: str
    # The lease lasts while its lead lives or any process carries this mark.
    marker: str

    def choose(self, holders: Mapping[str, str]) -> str | None:
        """Return the seat that the owner holds, or else a free one, or None."""
        own = (seat for seat, owner in holders.items() if owner == self.owner)
        return next(own, None) or next((seat for seat in self.seats if seat not in holders), None)


class LoginClaim(NamedTuple):
    """What a store needs to know to name the seats that a lane must hold."""

    account: Account
    lanes: int
    # The host that runs the lane, and the token that the plan shares with its parent or children.
    host: str | None
    family: str | None
    # This identifies a login that only one lane may use, if that login is on this machine.
    identity: str | None

    def seats_in(self, scope: str) -> list[str]:
        return [f"{scope}:{self.account}:{seat}" for seat in range(min(self.lanes, 1000))]


class Store(Protocol):
    """One plan's access to the store. A write with an outdated epoch raises `Deposed`."""

    # A lease lapses unless `keep_leases` is called this often, in seconds.
    keep_every: float

    def seats(self, claim: LoginClaim) -> list[list[str]]:
        """Return lists of seats. The lane needs one seat of each list."""

    def epoch(self) -> int: ...

    def raise_epoch(self, epoch: int) -> None: ...

    def lease(self, epoch: int, lease: LoginLease) -> str | None:
        """Take or keep a seat of the login. If all are taken, return a holder's address."""

    def keep_leases(self, epoch: int, owners: Collection[str]) -> None:
        """Renew the leases of `owners`, and release this plan's other leases."""


def is_in_use_here(marker: str, lead_pid: int, lead_started: str) -> bool:
    return Process(lead_pid, lead_started).alive() or any_marked(marker)
