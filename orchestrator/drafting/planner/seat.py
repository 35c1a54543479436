"""Keeps plans and other tools off the account that a planner uses, as a lane's leases do."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from capacity import Account
from capacity.ak import Ak, LeaseState
from orchestrator.core.events import Pick
from orchestrator.errors import CommandError, WrongState
from orchestrator.lead.lanes.leases import AK_TTL, RENEW_EVERY
from orchestrator.plan.logins import Logins
from orchestrator.settings.model import AccountSettings
from orchestrator.store.choice import open_store
from orchestrator.store.contract import LoginClaim, LoginLease

# Nobody takes over from a planner, so its epoch never rises.
_EPOCH = 0


class Seats:
    def __init__(self, logins: Logins, ak: Ak, owner: str, marker: str) -> None:
        self._logins, self._ak, self._owner, self._marker = logins, ak, owner, marker
        self._store = open_store(owner)

    def pick(self, account: Account, model: str | None) -> Pick:
        """Ask whether `ak` would choose the account, while the planner holds no lease."""
        if not self._logins.known_to_ak(account):
            return Pick()
        pick = self._ak.pick(account, owner=self._owner, model=model)
        return Pick(pick.eligible, pick.leases) if pick else Pick()

    @contextmanager
    def held(self, entry: AccountSettings) -> Iterator[None]:
        """Hold a seat of the account while the block runs. Raise if others have them all."""
        account, is_over = entry.account, threading.Event()
        identity = self._logins.identity(account) if account.exclusive else None
        seats = self._store.seats(LoginClaim(account, entry.lanes, None, None, identity))
        in_ak = self._logins.known_to_ak(account)

        def take() -> None:
            for each in seats:
                if holder := self._store.lease(_EPOCH, LoginLease(each, self._owner, self._marker)):
                    raise WrongState(f"it is in use by {holder}")
            if in_ak:
                lease = self._ak.lease(account, self._owner, ttl=AK_TTL, purpose="swarmlead plan")
                if lease.state is LeaseState.HELD:
                    raise WrongState(f"ak has leased it to {lease.holder or 'another owner'}")

        def renew() -> None:
            while not is_over.wait(min(RENEW_EVERY, self._store.keep_every if seats else math.inf)):
                # A refusal is no reason to stop an agent that is at work.
                with suppress(CommandError):
                    take()

        renewing = threading.Thread(target=renew, daemon=True)
        renewing.start()
        try:
            take()
            yield
        finally:
            # A renewal that overtook the release would bring the lease back.
            is_over.set()
            renewing.join()
            if in_ak:
                self._ak.release(account, self._owner)
            if seats:
                with suppress(CommandError):
                    self._store.keep_leases(_EPOCH, ())
