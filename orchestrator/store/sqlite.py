"""The store as one SQLite file. Deleting it loses no fact of any plan."""

import math
import os
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from orchestrator.errors import BadInput, Deposed
from orchestrator.store.contract import LoginClaim, LoginLease, StoreError, is_in_use_here
from orchestrator.system.files import state_home
from orchestrator.system.processes import Process
from orchestrator.system.store_login import VARIABLE

FORMAT = 1
_TABLES = (
    "CREATE TABLE leads (plan TEXT PRIMARY KEY, epoch INTEGER NOT NULL)",
    "CREATE TABLE leases (login TEXT PRIMARY KEY, plan TEXT NOT NULL, owner TEXT NOT NULL,"
    " marker TEXT NOT NULL, lead_pid INTEGER NOT NULL, lead_started TEXT NOT NULL)",
)


class SqliteStore:
    """Each call connects anew, so a deleted file is simply made again."""

    keep_every = math.inf

    def __init__(self, path: Path, plan: str) -> None:
        self._path, self._plan = path, plan

    def seats(self, claim: LoginClaim) -> list[list[str]]:
        if claim.identity:
            return [[claim.identity]]
        return [claim.seats_in(claim.family)] if claim.family else []

    def epoch(self) -> int:
        with self._transaction() as database:
            return self._epoch(database)

    def raise_epoch(self, epoch: int) -> None:
        with self._fenced(epoch):
            pass

    def lease(self, epoch: int, lease: LoginLease) -> str | None:
        with self._fenced(epoch) as database:
            query = "SELECT login, owner, marker, lead_pid, lead_started FROM leases"
            held = {
                seat: owner
                for seat, owner, *user in database.execute(query)
                if seat in lease.seats and (owner == lease.owner or is_in_use_here(*user))
            }
            if (seat := lease.choose(held)) is None:
                return str(held[lease.seats[0]])
            row = (seat, self._plan, lease.owner, lease.marker, *Process.current())
            database.execute("INSERT OR REPLACE INTO leases VALUES (?, ?, ?, ?, ?, ?)", row)
        return None

    def keep_leases(self, epoch: int, owners: Collection[str]) -> None:
        with self._fenced(epoch) as database:
            held = database.execute("SELECT owner FROM leases WHERE plan = ?", [self._plan])
            spent = [row for row in held.fetchall() if row[0] not in owners]
            database.executemany("DELETE FROM leases WHERE owner = ?", spent)

    def _epoch(self, database: sqlite3.Connection) -> int:
        row = database.execute("SELECT epoch FROM leads WHERE plan = ?", [self._plan]).fetchone()
        return row[0] if row else 0

    @contextmanager
    def _fenced(self, epoch: int) -> Iterator[sqlite3.Connection]:
        with self._transaction() as database:
            if self._epoch(database) > epoch:
                raise Deposed
            database.execute("INSERT OR REPLACE INTO leads VALUES (?, ?)", [self._plan, epoch])
            yield database

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, 1, isolation_level=None)) as database:
                # On macOS a power cut could otherwise leave a file that cannot be read.
                database.execute("PRAGMA fullfsync = ON")
                database.execute("BEGIN IMMEDIATE")
                self._check_format(database)
                yield database
                database.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"cannot use the store {self._path}: {error}") from error

    def _check_format(self, database: sqlite3.Connection) -> None:
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found == 0 and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            for statement in (*_TABLES, f"PRAGMA user_version = {FORMAT}"):
                database.execute(statement)
        elif found != FORMAT:
            raise StoreError(
                f"the store {self._path} has format {found} and this swarmlead reads format "
                f"{FORMAT}; upgrade swarmlead, or name another file in SWARMLEAD_STORE"
            )


def sqlite_path() -> Path:
    named = os.environ.get(VARIABLE, "").removeprefix("sqlite://")
    # Neither is quoted back, as it may hold a password.
    if "://" in named or re.search(r"\b(host|dbname|password)\s*=", named):
        raise BadInput(f"{VARIABLE} is neither a postgresql:// URL nor the path of a SQLite file")
    return Path(named or state_home() / "store.sqlite3").absolute()
