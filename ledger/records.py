"""One plan's contract and journal, kept current, with the transaction that every write uses."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, NoReturn, ParamSpec, TypeVar

from ledger.chain import Revision, contract_files, load_chain
from ledger.contract import Contract
from ledger.encoding import Json, plain, timestamp
from ledger.errors import Collision, LedgerBusy, LedgerError, Refused
from ledger.events import Actor, check_writable
from ledger.files import reporting
from ledger.history import History
from ledger.journal import Journal
from ledger.lock import PlanLock

DEFAULT_IDENTITY = "swarmlead-ledger"
DEFAULT_LOCK_TIMEOUT = 30.0

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Author:
    """Who records an event, and their note on it. With no actor, it is the ledger itself."""

    actor: Actor | None = None
    note: str | None = None


LEDGER = Author()


def repository_of(folder: Path) -> Path:
    in_layout = folder.parent.name == "plans" and folder.parent.parent.name == ".dwp"
    return folder.parents[2] if in_layout else folder.parent


class Records:
    def __init__(self, folder: Path, identity: str, lock_timeout: float) -> None:
        if not folder.is_dir():
            raise LedgerError(f"there is no plan folder at {folder}")
        if not lock_timeout >= 0:
            raise LedgerError(f"the wait for the lock must be 0 s or more, not {lock_timeout}")
        self.folder = folder
        self.repo = repository_of(folder)
        self.helper = actor("helper", identity)
        self.lock = PlanLock(folder, identity)
        self._lock_timeout = lock_timeout
        # Two locks, so that readers do not queue behind a thread that waits for another process.
        self._writer = threading.Lock()
        self._memory = threading.RLock()
        self._chain_signature: object = None
        self.chain: list[Revision] = []
        with reporting(f"read {folder}"):
            self._refresh_chain()
            self.journal = Journal(folder, self.contract.plan, self.contract.generation)
            self.journal.refresh()

    @property
    def contract(self) -> Contract:
        return self.chain[-1].contract

    @property
    def document(self) -> Json:
        return self.chain[-1].document

    @property
    def history(self) -> History:
        return self.journal.history

    @property
    def approved(self) -> bool:
        return self.contract.contract_id in self.history.approvals

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._memory, reporting(f"use the plan {self.folder}"):
            self._refresh_chain()
            self.journal.refresh()
            yield

    def transact(self, work: Callable[[], Result]) -> Result:
        deadline = time.monotonic() + self._lock_timeout
        if not self._writer.acquire(timeout=min(self._lock_timeout, threading.TIMEOUT_MAX)):
            raise LedgerBusy(f"another thread is writing to {self.folder}")
        try:
            while True:
                try:
                    return self._locked(work, deadline)
                except Collision:
                    # Raised before the write, so the guards can simply run again on the new state.
                    if time.monotonic() >= deadline:
                        raise
        finally:
            self._writer.release()

    def draft(self, kind: str, payload: Mapping[str, Any], by: Author = LEDGER) -> Json:
        """The valid event that would come next."""
        contract = self.contract
        event: Json = {
            **plain(payload, f"the {kind} event"),
            **present(note=by.note),
            "schema": contract.generation.url("journal-event"),
            "type": kind,
            "seq": self.journal.next_seq,
            "ts": timestamp(),
            "plan": contract.plan,
            "contract_id": contract.contract_id,
            "actor": (by.actor or self.helper).model_dump(),
        }
        check_writable(event, contract.plan, contract.generation)
        return event

    def commit(self, event: Json) -> Json:
        self._confirm_lock()
        self.journal.append(event)
        return event

    def write(self, kind: str, payload: Mapping[str, Any], by: Author = LEDGER) -> Json:
        return self.commit(self.draft(kind, payload, by))

    def refuse(self, subject: str, stage: str, reason: str) -> NoReturn:
        self.write("refusal", {"subject": subject, "stage": stage, "reason": reason})
        raise Refused(reason)

    def locate(self, pointer: str) -> Path | None:
        """The file that an evidence pointer names: absolute, in the plan, or in the repository."""
        places = (self.folder / pointer, self.repo / pointer)
        return next((place for place in places if os.path.isfile(place)), None)

    def _locked(self, work: Callable[[], Result], deadline: float) -> Result:
        with reporting(f"write to the plan {self.folder}"):
            self.lock.acquire(deadline)
            try:
                with self._memory:
                    self._refresh_chain()
                    self.journal.refresh()
                    self.journal.repair(self._draft_repair)
                    return work()
            finally:
                self.lock.release()

    def _draft_repair(self, payload: Json) -> Json:
        self._confirm_lock()
        return self.draft("journal_repair", payload)

    def _confirm_lock(self) -> None:
        if not self.lock.held():
            raise Collision(f"another writer broke our lock on {self.folder}")

    def _refresh_chain(self) -> None:
        stats = {path: path.stat() for path in contract_files(self.folder) if path.exists()}
        signature = {path: (s.st_ino, s.st_size, s.st_mtime_ns) for path, s in stats.items()}
        if signature != self._chain_signature:
            self.chain = load_chain(self.folder)
            self._chain_signature = signature


def transaction(
    work: Callable[Concatenate[Records, Arguments], Result],
) -> Callable[Concatenate[Records, Arguments], Result]:
    """Run `work` under the plan's lock, on records read after the lock was taken."""

    @functools.wraps(work)
    def locked(records: Records, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return records.transact(lambda: work(records, *args, **kwargs))

    return locked


def present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def actor(kind: str, identity: str) -> Actor:
    return Actor.checked({"kind": kind, "identity": identity}, "the actor")
