"""The interface of a store. `tests/store` tests SQLite and PostgreSQL against it."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from orchestrator.errors import CommandError
from orchestrator.system.processes import Process, any_marked


class StoreError(CommandError):
    pass


class StoreAway(StoreError):
    """The store cannot be reached for now. The last write may or may not have happened."""


class LoginLease(NamedTuple):
    # One for each lane that may use the login at once.
    slots: Sequence[str]
    owner: str
    # The lease lasts while its lead lives or any process carries this mark.
    marker: str

    def choose(self, holders: Mapping[str, str]) -> str | None:
        """Return the slot that the owner holds, or else a free one, or None."""
        own = (slot for slot, owner in holders.items() if owner == self.owner)
        return next(own, None) or next((slot for slot in self.slots if slot not in holders), None)


class Store(Protocol):
    """One plan's access to the store. A write with an outdated epoch raises `Deposed`."""

    # Several machines use it, so a lease also needs `keep_leases` now and then.
    spans_hosts: bool

    def epoch(self) -> int: ...

    def raise_epoch(self, epoch: int) -> None: ...

    def lease(self, epoch: int, lease: LoginLease) -> str | None:
        """Take or keep a slot of the login. If all are taken, return a holder's address."""

    def keep_leases(self, epoch: int, owners: Collection[str]) -> None:
        """Renew the leases of `owners`, and release this plan's other leases."""


def is_in_use_here(marker: str, lead_pid: int, lead_started: str) -> bool:
    return Process(lead_pid, lead_started).alive() or any_marked(marker)
