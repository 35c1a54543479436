"""Connections to PostgreSQL that give up in seconds, and never show their password."""

import re
import selectors
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from orchestrator.errors import BadInput
from orchestrator.store import migrations
from orchestrator.store.contract import StoreAway, StoreError
from orchestrator.system.store_login import VARIABLE, passwords
from orchestrator.system.wakeup import Wakeup
from orchestrator.text import one_line

Connection = psycopg.Connection[tuple[Any, ...]]

# The URL may set others. A peer that has vanished is noticed within a lead's lease.
_DEFAULTS = {
    "application_name": "swarmlead",
    "connect_timeout": "3",
    "keepalives_idle": "1",
    "keepalives_interval": "1",
    "keepalives_count": "2",
    "tcp_user_timeout": "3000",
}
# So that a client that is cut off in a transaction holds no lock against its successor.
_SESSION = (
    "SET idle_in_transaction_session_timeout = '3s'; SET lock_timeout = '4s';"
    " SET tcp_user_timeout = '5s'; SET default_transaction_isolation = 'read committed'"
)


class Database:
    def __init__(self, url: str) -> None:
        self._options: dict[str, Any] = _DEFAULTS | _parse(url)
        place = ":".join(filter(None, map(self._options.get, ("host", "port"))))
        self.name = f"postgresql://{place}/{self._options.get('dbname', '')}"
        self._idle: list[Connection] = []

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[Connection]:
        """Run a transaction. With `snapshot`, all its reads see the same state."""
        with self._explained(), self._connection() as connection, connection.transaction():
            if snapshot:
                connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            # Each time, because another host may upgrade it while this one runs.
            self._require_current(migrations.version(connection))
            yield connection

    @contextmanager
    def listening(self, channel: str) -> Iterator["Listener"]:
        with self._explained(), self._connect() as connection:
            connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
            yield Listener(connection)

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        connection = self._reusable() or self._connect()
        try:
            yield connection
        finally:
            if connection.closed:
                # What ended one has ended the others.
                while stale := self._reusable():
                    stale.close()
            else:
                self._idle.append(connection)

    def _reusable(self) -> Connection | None:
        with suppress(IndexError), selectors.DefaultSelector() as selector:
            while True:
                connection = self._idle.pop()
                selector.register(connection, selectors.EVENT_READ)
                # An idle connection is readable only if the server has closed it.
                if not selector.select(0):
                    return connection
                selector.unregister(connection)
                connection.close()
        return None

    def _connect(self) -> Connection:
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._options)
        try:
            connection.execute(_SESSION)
            self._require_current(migrations.upgrade(connection))
        except BaseException:
            connection.close()
            raise
        return connection

    def _require_current(self, found: int) -> None:
        if found != (current := len(migrations.STEPS)):
            raise StoreError(
                f"the store {self.name} has schema {found} and this swarmlead reads schema "
                f"{current}; upgrade swarmlead, or name another database in {VARIABLE}"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = str(error).strip().partition("\n")[0].rpartition("failed: ")[2]
            for password in passwords():
                cause = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "<redacted>", cause)
            may_pass = psycopg.OperationalError | psycopg.InterfaceError | psycopg.InternalError
            kind = StoreAway if isinstance(error, may_pass) else StoreError
            cause = one_line(cause.removeprefix("FATAL:").strip(), 300)
            raise kind(f"cannot use the store {self.name}: {cause}; see {VARIABLE}") from None


class Listener:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def wait(self, wakeup: Wakeup, timeout: float) -> set[str]:
        """Wait for a notification or a wake-up, and return the notifications' payloads."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._connection, selectors.EVENT_READ)
            selector.register(wakeup, selectors.EVENT_READ)
            selector.select(timeout)
        wakeup.clear()
        return {notice.payload for notice in self._connection.notifies(timeout=0)}


def _parse(url: str) -> dict[str, Any]:
    """libpq quotes a URL that it cannot read, and takes a stray part of a password for a host."""
    login, _, rest = url.partition("://")[2].rpartition("@")
    in_query = re.match(r"[^@]*/[^@]*\?[^@]*=", login)
    with suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(url)
        has_stray = re.search("[@/]", login) and not (in_query and "/" not in rest)
        if not has_stray and re.fullmatch("[0-9,]*", str(options.get("port", ""))):
            return dict(options)
    raise BadInput(
        f"{VARIABLE} is no URL that PostgreSQL takes; write postgresql://USER:PASSWORD@HOST:PORT/"
        "DATABASE, with any @ : / ? % or space in the password percent-encoded"
    )
