"""Keeps other plans and tools off the accounts that lanes are using."""

import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial

import anyio

from capacity import Account
from capacity.accounts import payer_of
from capacity.ak import LeaseState
from orchestrator.core import facts
from orchestrator.core.events import Pick
from orchestrator.core.rules import account_named
from orchestrator.errors import CommandError
from orchestrator.lead.fence import Fence
from orchestrator.lead.lane_services import LaneServices
from orchestrator.plan.logins import NoLogin
from orchestrator.store.contract import LoginClaim, LoginLease, Store
from orchestrator.system.waiting import every, in_thread

AK_TTL = 3600
RENEW_EVERY = 25 * 60


class AccountTaken(CommandError):
    def __init__(self, reason: str, retry_in: float) -> None:
        super().__init__(reason)
        self.retry_in = retry_in


class AccountLeases:
    """Holds leases in this machine's `ak`, and for a lead also in the `store`."""

    def __init__(
        self,
        local: LaneServices,
        held: Iterable[facts.Launch],
        store: Store | None,
        runs_here: Callable[[facts.Launch], bool],
    ) -> None:
        self._runs_here = runs_here
        self._plan, self._fence, self._environment = local.plan, local.fence, local.environment
        self._store, self._held = store, {launch.address: launch for launch in held}
        self._ours = f"local:{local.plan.layout.token}:"
        # A renewal that overtook a release would bring the lease back.
        self._lock = threading.RLock()
        self._may_have_strays = local.fence.epoch > 1

    async def keep_up(self) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(every, RENEW_EVERY, partial(in_thread, self.renew))
            if self._store:
                await anyio.sleep(self._store.keep_every)
                await every(self._store.keep_every, partial(in_thread, self.keep))

    def pick(self, account: Account) -> Pick:
        """Ask whether `ak` would choose the account. The plan's own leases do not count."""
        ak, model = self._environment.ak, self._plan.settings.agent(account.agent).model
        pick = ak.pick(account, owner=f"{self._ours}lead", model=model)
        if pick is None:
            return Pick()
        # `ak` counts every lease, and `--reuse` exempts only one owner, while each lane is one.
        others = sum(
            _is_same_in_ak(account, leased) and not owner.startswith(self._ours)
            for leased, owner in (ak.leases() if pick.leases else ())
        )
        return Pick(pick.eligible or (pick.is_refused_over_a_lease and not others), others)

    def hold_seats(self, launch: facts.Launch) -> None:
        """Take or keep, in the store, a seat on an account that other plans may want too."""
        for seats in self._seats(launch):
            assert self._store is not None
            marker = self._plan.layout.mark(f"lane{launch.number}")
            lease = LoginLease(seats, launch.address, marker)
            with self._fence.held():
                if holder := self._store.lease(self._fence.epoch, lease):
                    raise AccountTaken(f"{launch.account} is in use by {holder}", 2)

    def acquire(self, launch: facts.Launch) -> None:
        with self._lock:
            if account_named(launch.account).exclusive:
                # The pool gives it to one lane at a time, so an earlier holder has ended.
                for earlier in list(self._held.values()):
                    if earlier.account == launch.account:
                        self.release(earlier, self._fence)
            self._held[launch.address] = launch
            try:
                self._take(launch)
            except CommandError:
                del self._held[launch.address]
                self.keep()
                raise

    def renew(self) -> None:
        """Renew all leases. A refusal is ignored, because it is no reason to stop a lane."""
        with self._lock:
            self._release_strays(self._fence)
            self.keep()
            for launch in self._held.values():
                with suppress(CommandError):
                    self._take(launch)

    def keep(self) -> None:
        with self._lock, suppress(CommandError):
            self._sweep_store(self._fence)

    def held(self) -> list[facts.Launch]:
        return list(self._held.values())

    def release(self, launch: facts.Launch, fence: Fence) -> None:
        account = account_named(launch.account)
        with self._lock:
            if launch.address in self._held and self._in_ak(launch):
                fence.check()
                self._environment.ak.release(account, launch.address)
            if self._held.pop(launch.address, None) and self._in_store(launch):
                with suppress(CommandError):
                    self._sweep_store(fence)

    def release_all_but(self, addresses: Collection[str], fence: Fence) -> None:
        with self._lock:
            self._release_strays(fence)
            for launch in list(self._held.values()):
                if launch.address not in addresses:
                    self.release(launch, fence)

    def _take(self, launch: facts.Launch) -> None:
        account = account_named(launch.account)
        if self._in_store(launch):
            self._sweep_store(self._fence)
            # A lane without a login never starts, and says so itself.
            with suppress(NoLogin):
                self.hold_seats(launch)
        if not self._in_ak(launch):
            return
        self._fence.check()
        purpose = f"swarmlead {self._plan.layout.name} {launch.task}"
        lease = partial(self._environment.ak.lease, ttl=AK_TTL, purpose=purpose)
        result = lease(account, launch.address)
        holder = result.holder or "another owner"
        if result.state is LeaseState.HELD and self._is_stray(account, holder):
            self._environment.ak.release(account, holder)
            result = lease(account, launch.address)
        if result.state is LeaseState.HELD:
            retry_in = 1 if holder.startswith(self._ours) else 30
            raise AccountTaken(f"ak has leased {account} to {holder}", retry_in)

    def _seats(self, launch: facts.Launch) -> list[list[str]]:
        if self._store is None:
            return []
        plan, account, family = self._plan, account_named(launch.account), self._plan.family()
        own = (each.lanes for each in plan.settings.pool() if each.account == account)
        offered = (offer.get(launch.account, 1) for offer in plan.records.offers.values())
        needs_identity = account.exclusive and self._runs_here(launch)
        identity = self._environment.logins.identity(account) if needs_identity else None
        lanes = max([1, *own, *offered])
        return self._store.seats(LoginClaim(account, lanes, launch.host, family, identity))

    def _in_store(self, launch: facts.Launch) -> bool:
        return account_named(launch.account).exclusive or bool(self._seats(launch))

    def _in_ak(self, launch: facts.Launch) -> bool:
        account = account_named(launch.account)
        return self._runs_here(launch) and self._environment.logins.known_to_ak(account)

    def _is_stray(self, account: Account, owner: str) -> bool:
        """Return whether this lease is the plan's own, and nobody is left to release it."""
        launch = self._held.get(owner)
        return owner.startswith(self._ours) and not (launch and launch.account == str(account))

    def _release_strays(self, fence: Fence) -> None:
        """Release, once per term, the leases that an earlier lead died before releasing."""
        declared = {entry.account for entry in self._plan.settings.accounts}
        if self._may_have_strays and any(map(self._environment.logins.known_to_ak, declared)):
            for account, owner in self._environment.ak.leases():
                if account in declared and self._is_stray(account, owner):
                    fence.check()
                    self._environment.ak.release(account, owner)
        self._may_have_strays = False

    def _sweep_store(self, fence: Fence) -> None:
        if self._store:
            with fence.held():
                self._store.keep_leases(fence.epoch, set(self._held))


def _is_same_in_ak(one: Account, other: Account) -> bool:
    """The variants that share a provider's key are one account there."""
    return (payer_of(one.agent), one.profile) == (payer_of(other.agent), other.profile)
