"""What every store does. `tests/store` holds both kinds to it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from orchestrator.errors import CommandError
from orchestrator.system.processes import Process, any_marked


class StoreError(CommandError):
    pass


class StoreAway(StoreError):
    """It may answer later, and whether the last write happened is unknown."""


class LoginLease(NamedTuple):
    seats: Sequence[str]
    owner: str
    # The lease lasts while its lead lives or any process carries this mark.
    marker: str


class Store(Protocol):
    """One plan's view. A write with an epoch that has been passed raises `Deposed`."""

    # Several machines use it, so a lease also needs `keep_leases` now and then.
    spans_hosts: bool

    def epoch(self) -> int: ...

    def raise_epoch(self, epoch: int) -> None: ...

    def lease(self, epoch: int, lease: LoginLease) -> str | None:
        """Take or keep one of its seats. If other lanes have them all, give the address of one."""

    def keep_leases(self, epoch: int, owners: Collection[str]) -> None:
        """Release this plan's other leases."""


def is_in_use_here(marker: str, lead_pid: int, lead_started: str) -> bool:
    return Process(lead_pid, lead_started).alive() or any_marked(marker)
