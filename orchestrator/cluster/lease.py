"""A lead's lease on a shared plan. It stops acting before the store lets another begin."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from orchestrator.cluster.replica import Replica
from orchestrator.errors import Deposed
from orchestrator.lead.fence import Lease
from orchestrator.store.contract import StoreAway, StoreError
from orchestrator.store.exchange import LEASE, Exchange

T = TypeVar("T")

_RENEW_EVERY, _RETRY_EVERY = 1.0, 0.2
# The term looks once a second, and then ends its gates.
_MARGIN = 1.5


def uptime() -> float:
    """Return a clock that keeps running while the machine sleeps, as the store's does."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class StoreLease(Lease):
    def __init__(self, exchange: Exchange, replica: Replica, epoch: int, asked_at: float) -> None:
        """`asked_at` is the uptime just before the request that won the lease."""
        self.exchange, self.epoch, self._replica = exchange, epoch, replica
        self._asked_at = asked_at
        self._ended, self._pushing = threading.Event(), threading.Lock()
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def is_over(self) -> bool:
        if uptime() - self._asked_at >= LEASE.total_seconds() - _MARGIN:
            self.end()
        return self._ended.is_set()

    def end(self) -> None:
        self._ended.set()

    def replicate(self) -> None:
        """Return once the store has all that the plan's folder holds."""
        with self._pushing:
            self.retry(lambda: self._replica.push(self.epoch))

    def retry(self, request: Callable[[], T]) -> T:
        """Try the store for as long as the lease lasts."""
        while not self.is_over():
            with suppress(StoreAway):
                return request()
            self._ended.wait(_RETRY_EVERY)
        raise Deposed

    def _keep_renewing(self) -> None:
        pause = _RENEW_EVERY
        while not self._ended.wait(pause):
            asked_at, pause = uptime(), _RETRY_EVERY
            try:
                self.exchange.renew(self.epoch)
            except Deposed:
                self.end()
            except StoreError:
                continue
            if not self.is_over():
                self._asked_at, pause = asked_at, _RENEW_EVERY
