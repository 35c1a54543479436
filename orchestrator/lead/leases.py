"""Keeping other plans and tools off the accounts that lanes are using."""

import threading
from collections.abc import Collection, Iterable
from contextlib import suppress

from capacity.ak import LeaseState
from orchestrator.core.facts import Launch
from orchestrator.core.rules import account_named
from orchestrator.errors import CommandError
from orchestrator.lead.desk import Desk
from orchestrator.lead.fence import Fence
from orchestrator.store.sqlite import Lease, Store, store_path

AK_TTL = 3600
RENEW_EVERY = 25 * 60


class AccountTaken(CommandError):
    def __init__(self, reason: str, retry_in: float) -> None:
        super().__init__(reason)
        self.retry_in = retry_in


class Leases:
    def __init__(self, desk: Desk, held: Iterable[Launch]) -> None:
        self._desk = desk
        self._store = Store(store_path(), desk.layout.token)
        self._held = {launch.address: launch for launch in held}
        self._store_lock = threading.Lock()

    def acquire(self, launch: Launch) -> None:
        self._held[launch.address] = launch
        try:
            self._take(launch)
        except CommandError:
            del self._held[launch.address]
            with suppress(CommandError):
                self._sweep_store(self._desk.fence)
            raise

    def renew(self) -> None:
        """A lane that runs is never stopped over its lease, so a refusal here changes nothing."""
        with suppress(CommandError):
            self._sweep_store(self._desk.fence)
        for launch in list(self._held.values()):
            with suppress(CommandError):
                self._take(launch)

    def release(self, launch: Launch, fence: Fence) -> None:
        account = account_named(launch.account)
        if launch.address in self._held and self._desk.logins.known_to_ak(account):
            fence.check()
            self._desk.ak.release(account, launch.address)
        if self._held.pop(launch.address, None) and account.exclusive:
            with suppress(CommandError):
                self._sweep_store(fence)

    def release_all_but(self, addresses: Collection[str], fence: Fence) -> None:
        for launch in list(self._held.values()):
            if launch.address not in addresses:
                self.release(launch, fence)

    def _take(self, launch: Launch) -> None:
        desk, account = self._desk, account_named(launch.account)
        ours = f"local:{desk.layout.token}:"
        if account.exclusive:
            marker = desk.layout.mark(f"lane{launch.number}")
            lease = Lease(desk.logins.identity(account), launch.address, marker)
            self._sweep_store(desk.fence)
            with self._store_lock, desk.fence.held():
                if holder := self._store.lease(desk.fence.epoch, lease):
                    raise AccountTaken(f"{account} is in use by {holder}", 2)
        if not desk.logins.known_to_ak(account):
            return
        desk.fence.check()
        purpose = f"swarmlead {desk.layout.name} {launch.task}"
        result = desk.ak.lease(account, launch.address, ttl=AK_TTL, purpose=purpose)
        holder = result.holder or "another owner"
        if result.state is LeaseState.HELD and holder.startswith(ours) and holder not in self._held:
            # A lead died before it could release this one.
            desk.ak.release(account, holder)
            result = desk.ak.lease(account, launch.address, ttl=AK_TTL, purpose=purpose)
        if result.state is LeaseState.HELD:
            retry_in = 1 if holder.startswith(ours) else 30
            raise AccountTaken(f"ak has leased {account} to {holder}", retry_in)

    def _sweep_store(self, fence: Fence) -> None:
        with self._store_lock, fence.held():
            self._store.keep_leases(fence.epoch, set(self._held))
