"""Checks the epoch inside every write. Writers share one `flock`, and a takeover excludes them."""

import fcntl
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import ParamSpec, TypeVar

import tenacity

from ledger import LedgerBusy
from orchestrator.errors import Deposed
from orchestrator.lead.log import log
from orchestrator.plan.layout import Layout
from orchestrator.system.clock import AwakeClock
from orchestrator.system.files import locked
from orchestrator.system.git import Git
from orchestrator.system.processes import Process, end_marked, holders

P = ParamSpec("P")
T = TypeVar("T")

_FROZEN_PATIENCE, _PATIENCE = 0.5, 5


# A write is tried for this many seconds before the lead gives up.
WRITE_PATIENCE = 30


class Lease:
    """A lead's right to its epoch. On one machine it lasts until the epoch file is raised."""

    def is_over(self) -> bool:
        return False

    def end(self) -> None:
        pass

    def replicate(self) -> None:
        """Return once any successor would find all that has been written."""


class Fence:
    def __init__(self, layout: Layout, epoch: int, lease: Lease | None = None) -> None:
        self.layout, self.epoch, self.lease = layout, epoch, lease or Lease()
        self.marker = layout.mark(f"term{epoch}")
        self.git = Git(layout.repo, {self.marker: "1"}, self.held)
        self._closed = False
        self._blob: str | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        if not self.layout.epoch_file.exists():
            raise Deposed
        with locked(self.layout.fence_file, fcntl.LOCK_SH):
            if self._closed or self.is_passed():
                raise Deposed
            yield

    def is_passed(self) -> bool:
        return self.layout.epoch() != self.epoch or self.lease.is_over()

    def reopened(self) -> "Fence":
        """Return a fence for the last steps of a term that is closed."""
        return Fence(self.layout, self.epoch, self.lease)

    def check(self) -> None:
        with self.held():
            pass

    def write(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Do `work` under the fence, and retry for a while on a busy journal or a full disk."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_exponential(multiplier=0.1, max=5),
            stop=tenacity.stop_after_delay(WRITE_PATIENCE),
            before_sleep=_log_first_failure,
            reraise=True,
        )
        result = retrying(self.held()(work), *args, **kwargs)
        self.lease.replicate()
        return result

    def move_refs(self, *updates: str) -> None:
        """Run one git transaction, which fails if another epoch has begun."""
        self._blob = self._blob or epoch_blob(self.git, self.epoch)
        self.git.move_refs(f"verify {self.layout.epoch_ref} {self._blob}", *updates)

    def close(self) -> None:
        """Stop this term's own threads and helpers from acting."""
        with exclusive(self.layout, ()):
            self._closed = True
        end_marked(self.marker)


def epoch_blob(git: Git, epoch: int) -> str:
    return git("hash-object", "-w", "--stdin", stdin=f"{epoch}\n")


@contextmanager
def exclusive(
    layout: Layout, leads: Collection[Process], predecessor: Process | None = None
) -> Iterator[None]:
    """Keep all writers out. A frozen process of the plan that holds the lock is killed."""
    clock, look_at = AwakeClock(0.25), _FROZEN_PATIENCE
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(locked(layout.fence_file, fcntl.LOCK_EX | fcntl.LOCK_NB))
                break
            except BlockingIOError:
                time.sleep(0.003)
            if (waited := clock.now()) < look_at:
                continue
            look_at = waited + _FROZEN_PATIENCE
            for holder in holders(layout.fence_file, leads, layout.mark("")):
                # A keeper gets longer, because ending it costs its lane an attempt.
                if holder.frozen() and (holder in leads or waited > _PATIENCE):
                    holder.kill()
                if holder == predecessor and waited > _PATIENCE:
                    holder.kill()
        yield


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, LedgerBusy | OSError) or isinstance(error.__cause__, OSError)


def _log_first_failure(attempt: tenacity.RetryCallState) -> None:
    if attempt.attempt_number == 1 and attempt.outcome:
        log("a write failed, and is retried", error=str(attempt.outcome.exception()))
