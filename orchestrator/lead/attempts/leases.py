"""Keeping other plans and tools off the accounts that lanes are using."""

import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from capacity import Account
from capacity.ak import LeaseState
from orchestrator.core.facts import Launch
from orchestrator.core.rules import account_named
from orchestrator.errors import CommandError
from orchestrator.lead.desk import Desk
from orchestrator.lead.succession.fence import Fence
from orchestrator.plan.logins import NoLogin
from orchestrator.settings.model import this_host
from orchestrator.store.contract import LoginLease

AK_TTL = 3600
RENEW_EVERY = 25 * 60
KEEP_EVERY = 15
_MOST_SEATS = 1000


class AccountTaken(CommandError):
    def __init__(self, reason: str, retry_in: float) -> None:
        super().__init__(reason)
        self.retry_in = retry_in


def hold_login(desk: Desk, launch: Launch) -> None:
    """Take or keep, in the store, a seat on an account that other plans may want too."""
    for seats in _seats(desk, launch):
        lease = LoginLease(seats, launch.address, desk.layout.mark(f"lane{launch.number}"))
        with desk.fence.held():
            if holder := desk.store.lease(desk.fence.epoch, lease):
                raise AccountTaken(f"{launch.account} is in use by {holder}", 2)


def _seats(desk: Desk, launch: Launch) -> Iterator[list[str]]:
    """The lane needs one of each list."""
    account, scope = account_named(launch.account), desk.workspace
    if desk.store.spans_hosts:
        # In one database a name stands for one login, but each machine has its own default.
        host = launch.host or this_host()
        scope = host if account.profile == "default" else "*"
        if account.exclusive and launch.host == desk.layout.host:
            yield [f"{host}:{desk.logins.identity(account)}"]
    elif account.exclusive:
        yield [desk.logins.identity(account)]
        return
    if scope:
        own = (each.lanes for each in desk.settings.pool() if each.account == account)
        offered = (offer.get(launch.account, 1) for offer in desk.records.offers.values())
        lanes = min(max([1, *own, *offered]), _MOST_SEATS)
        yield [f"{scope}:{account}:{seat}" for seat in range(lanes)]


class AccountLeases:
    """The lead holds those of the store, and each host those of its own `ak`."""

    def __init__(self, desk: Desk, held: Iterable[Launch], *, leads: bool = True) -> None:
        self._desk, self._leads = desk, leads
        self._held = {launch.address: launch for launch in held}
        self._ours = f"local:{desk.layout.token}:"
        # A renewal that overtook a release would bring the lease back.
        self._lock = threading.RLock()
        self._may_have_strays = desk.fence.epoch > 1

    def acquire(self, launch: Launch) -> None:
        with self._lock:
            if account_named(launch.account).exclusive:
                # The pool gives it to one lane at a time, so an earlier holder has ended.
                for earlier in list(self._held.values()):
                    if earlier.account == launch.account:
                        self.release(earlier, self._desk.fence)
            self._held[launch.address] = launch
            try:
                self._take(launch)
            except CommandError:
                del self._held[launch.address]
                self.keep()
                raise

    def renew(self) -> None:
        """A lane that runs is never stopped over its lease, so a refusal here changes nothing."""
        with self._lock:
            self._release_strays(self._desk.fence)
            self.keep()
            for launch in self._held.values():
                with suppress(CommandError):
                    self._take(launch)

    def keep(self) -> None:
        with self._lock, suppress(CommandError):
            self._sweep_store(self._desk.fence)

    def held(self) -> list[Launch]:
        return list(self._held.values())

    def release(self, launch: Launch, fence: Fence) -> None:
        account = account_named(launch.account)
        with self._lock:
            if launch.address in self._held and self._in_ak(launch):
                fence.check()
                self._desk.ak.release(account, launch.address)
            if self._held.pop(launch.address, None) and self._in_store(account):
                with suppress(CommandError):
                    self._sweep_store(fence)

    def release_all_but(self, addresses: Collection[str], fence: Fence) -> None:
        with self._lock:
            self._release_strays(fence)
            for launch in list(self._held.values()):
                if launch.address not in addresses:
                    self.release(launch, fence)

    def _take(self, launch: Launch) -> None:
        desk, account = self._desk, account_named(launch.account)
        if self._in_store(account):
            self._sweep_store(desk.fence)
            # A lane without a login never starts, and says so itself.
            with suppress(NoLogin):
                hold_login(desk, launch)
        if not self._in_ak(launch):
            return
        desk.fence.check()
        purpose = f"swarmlead {desk.layout.name} {launch.task}"
        result = desk.ak.lease(account, launch.address, ttl=AK_TTL, purpose=purpose)
        holder = result.holder or "another owner"
        if result.state is LeaseState.HELD and self._is_stray(account, holder):
            desk.ak.release(account, holder)
            result = desk.ak.lease(account, launch.address, ttl=AK_TTL, purpose=purpose)
        if result.state is LeaseState.HELD:
            retry_in = 1 if holder.startswith(self._ours) else 30
            raise AccountTaken(f"ak has leased {account} to {holder}", retry_in)

    def _in_store(self, account: Account) -> bool:
        desk = self._desk
        return self._leads and bool(account.exclusive or desk.workspace or desk.store.spans_hosts)

    def _in_ak(self, launch: Launch) -> bool:
        here = launch.host == self._desk.layout.host
        return here and self._desk.logins.known_to_ak(account_named(launch.account))

    def _is_stray(self, account: Account, owner: str) -> bool:
        """Whether this lease is the plan's own, and nobody is left to release it."""
        launch = self._held.get(owner)
        return owner.startswith(self._ours) and not (launch and launch.account == str(account))

    def _release_strays(self, fence: Fence) -> None:
        """Once per term: an earlier lead may have died between a lane's end and its release."""
        desk = self._desk
        declared = {entry.account for entry in desk.settings.accounts}
        if self._may_have_strays and any(map(desk.logins.known_to_ak, declared)):
            for account, owner in desk.ak.leases():
                if account in declared and self._is_stray(account, owner):
                    fence.check()
                    desk.ak.release(account, owner)
        self._may_have_strays = False

    def _sweep_store(self, fence: Fence) -> None:
        if self._leads:
            with fence.held():
                self._desk.store.keep_leases(fence.epoch, set(self._held))
