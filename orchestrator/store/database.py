"""Connections to PostgreSQL that give up in seconds, and never show their password."""

import re
import selectors
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from orchestrator.errors import BadInput
from orchestrator.store import migrations
from orchestrator.store.contract import StoreAway, StoreError
from orchestrator.store.encoding import hold_any_text
from orchestrator.store.listening import Listener, listener_on
from orchestrator.store.privileges import missing_grants
from orchestrator.system.store_login import VARIABLE, passwords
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
    # Of several servers, the first may be a standby.
    "target_session_attrs": "read-write",
}
# These last for one transaction, because a pooler then gives the session to another client.
# A client that is cut off must hold no lock against its successor, and a server's crash must not
# take back an epoch that has begun.
_BEGINNING = """
SET TRANSACTION ISOLATION LEVEL {};
SET LOCAL idle_in_transaction_session_timeout = '3s';
SET LOCAL lock_timeout = '4s';
SET LOCAL tcp_user_timeout = '5s';
SELECT set_config('synchronous_commit', 'on', true)
WHERE current_setting('synchronous_commit') = 'off'
"""


class Database:
    def __init__(self, url: str) -> None:
        self._options: dict[str, Any] = _DEFAULTS | _parse(url) | {"client_encoding": "UTF8"}
        place = ":".join(filter(None, map(self._options.get, ("host", "port"))))
        self.name = f"postgresql://{place}/{self._options.get('dbname', '')}"
        self._idle: list[Connection] = []

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[Connection]:
        """Run a transaction. With `snapshot`, all its reads see the same state."""
        with self._explained(), self._connection() as connection, _begun(connection, snapshot):
            # Each time, because another host may upgrade it while this one runs.
            self._require_current(migrations.version(connection))
            yield connection

    @contextmanager
    def listening(self, channel: str, kinds: Collection[str]) -> Iterator[Listener]:
        """`kinds` are the news that is assumed from time to time, if none can be heard."""
        with self._explained(), self._connect() as connection:
            yield listener_on(connection, channel, kinds)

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
            hold_any_text(connection)
            with _begun(connection):
                self._require_privileges(connection)
                self._require_current(migrations.upgrade(connection))
        except BaseException:
            connection.close()
            raise
        return connection

    def _require_privileges(self, connection: Connection) -> None:
        if grants := "; ".join(missing_grants(connection)):
            raise StoreError(
                f"the user in {VARIABLE} lacks privileges in the store {self.name}; have its "
                f"administrator run: {grants}"
            )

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


@contextmanager
def _begun(connection: Connection, snapshot: bool = False) -> Iterator[None]:
    with connection.transaction():
        connection.execute(_BEGINNING.format("REPEATABLE READ" if snapshot else "READ COMMITTED"))
        yield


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
