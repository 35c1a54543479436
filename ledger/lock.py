"""DWP's `.ledger.lock` directory, taken without the races of DWP's own writer."""

import errno
import fcntl
import os
import secrets
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path

import psutil
from pydantic import BaseModel, ConfigDict, ValidationError

from ledger.encoding import canonical, timestamp
from ledger.errors import LedgerBusy
from ledger.process_status import start_and_status

FOREIGN_OWNER_SECONDS = 900
# DWP's writer makes the directory first and names itself afterwards.
NAMELESS_OWNER_SECONDS = 5
_CLOCK_SLACK_SECONDS = 5
_RETRY_SECONDS = 0.005


class Owner(BaseModel):
    model_config = ConfigDict(defer_build=True)

    identity: str = "a writer"
    pid: int | str | None = None
    epoch_ts: float
    host: str | None = None
    # This is ours. DWP's writer does not say when its process started.
    started: str | None = None

    def gone(self) -> bool:
        is_old = time.time() - self.epoch_ts > FOREIGN_OWNER_SECONDS
        if not isinstance(self.pid, int) or self.host not in (None, socket.gethostname()):
            return is_old
        try:
            started, status = start_and_status(self.pid)
            if status == "gone" or self.started:
                return status == "gone" or started != self.started
            # A step of the clock also makes a live owner look younger than its lock.
            began = psutil.Process(self.pid).create_time()
            return is_old and began > self.epoch_ts + _CLOCK_SLACK_SECONDS
        except (psutil.NoSuchProcess, ValueError, OverflowError):
            return True
        except (psutil.AccessDenied, OSError):
            return False


class PlanLock:
    def __init__(self, folder: Path, identity: str) -> None:
        self._path = folder / ".ledger.lock"
        self._identity = identity
        self._claim = b""

    def acquire(self, deadline: float) -> None:
        """Try at least once, and then until `deadline` on the monotonic clock."""
        while not (self._publish() or (self._clear_if_abandoned() and self._publish())):
            if time.monotonic() >= deadline:
                owner = self._owner()
                holder = f"{owner.identity} (pid {owner.pid} on {owner.host})" if owner else None
                raise LedgerBusy(f"{self._path} is held by {holder or 'another writer'}")
            time.sleep(_RETRY_SECONDS)

    def held(self) -> bool:
        try:
            return (self._path / "owner.json").read_bytes() == self._claim
        except FileNotFoundError:
            return False

    def release(self) -> None:
        if self.held():
            self.remove()

    def remove(self) -> None:
        # Renamed first, so that nobody sees a lock without an owner.
        discarded = self._scratch_name()
        with suppress(FileNotFoundError):
            self._path.rename(discarded)
        shutil.rmtree(discarded, ignore_errors=True)

    def _publish(self) -> bool:
        if self._path.exists():
            return False
        owner = {"identity": self._identity, "pid": os.getpid(), "host": socket.gethostname()}
        owner["started"] = start_and_status(os.getpid())[0]
        claim = canonical({**owner, "ts": timestamp(), "epoch_ts": time.time()})
        staged = self._scratch_name()
        staged.mkdir()
        try:
            (staged / "owner.json").write_bytes(claim)
            # A rename would replace the still empty directory of a DWP writer.
            if self._path.exists():
                return False
            staged.rename(self._path)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                return False
            raise
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        self._claim = claim
        return True

    def _clear_if_abandoned(self) -> bool:
        if not self._abandoned():
            return False
        # Without this, a slow waiter could remove the lock that a faster one has just taken.
        with self._path.with_name(".ledger.sweep").open("ab") as sweep:
            try:
                fcntl.flock(sweep, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            if self._abandoned():
                self.remove()
        return True

    def _abandoned(self) -> bool:
        if owner := self._owner():
            # An owner that released and then exited is gone too, but the lock is no longer its.
            return owner.gone() and self._owner() == owner
        try:
            return time.time() - self._path.stat().st_mtime > NAMELESS_OWNER_SECONDS
        except FileNotFoundError:
            return False

    def _owner(self) -> Owner | None:
        try:
            return Owner.model_validate_json((self._path / "owner.json").read_bytes())
        except (OSError, ValidationError):
            return None

    def _scratch_name(self) -> Path:
        return self._path.with_name(f".tmp-lock-{secrets.token_hex(8)}")
