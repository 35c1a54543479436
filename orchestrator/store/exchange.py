"""What the hosts of one plan tell each other through PostgreSQL."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb

from orchestrator.errors import Deposed
from orchestrator.store.database import Connection, Database
from orchestrator.store.listening import Listener
from orchestrator.store.postgres import hold_epoch

LEASE = timedelta(seconds=6)
LETTERS = "letters"
# Nobody could renew while the server was down, so each lease runs anew from its start.
_LEASE_END = "greatest(until, pg_postmaster_start_time() + %(lease)s)"
_VERSION = "(SELECT coalesce(max(version), 0) FROM swarmlead.files WHERE plan = %(plan)s)"


class LeadRow(NamedTuple):
    epoch: int
    host: str
    # Seconds since the lead's lease ended. Negative while it runs.
    lapsed: float
    # Of the files. It rises with each write.
    version: int


class HostRow(NamedTuple):
    name: str
    offer: dict[str, Any]
    # Seconds since its last sign of life.
    silent: float

    @property
    def present(self) -> bool:
        return self.silent < LEASE.total_seconds()


class StoredFile(NamedTuple):
    size: int
    digest: str
    mtime: int


class FileUpdate(NamedTuple):
    """The file is cut at `start`, and `content` is added. Without an entry, it is removed."""

    path: str
    start: int = 0
    content: bytes | None = None
    entry: StoredFile | None = None


class Files:
    """The plan's folder at one moment."""

    def __init__(self, connection: Connection, plan: str) -> None:
        self._connection, self._plan = connection, plan
        ((self.version,),) = connection.execute(f"SELECT {_VERSION}", {"plan": plan})

    def entries(self, after: int = 0) -> dict[str, StoredFile | None]:
        """Return the files that changed after that version. A removed one maps to None."""
        rows = self._connection.execute(
            "SELECT DISTINCT ON (path) path, content IS NULL, size, digest, mtime"
            " FROM swarmlead.files WHERE plan = %s AND version > %s ORDER BY path, start DESC",
            [self._plan, after],
        )
        return {path: None if removed else StoredFile(*entry) for path, removed, *entry in rows}

    def content(self, path: str, start: int = 0) -> bytes:
        rows = self._connection.execute(
            "SELECT start, content FROM swarmlead.files"
            " WHERE plan = %s AND path = %s AND size > %s ORDER BY start",
            [self._plan, path, start],
            binary=True,
        )
        return b"".join(content[max(start - offset, 0) :] for offset, content in rows)


class Exchange:
    def __init__(self, database: Database, plan: str, host: str) -> None:
        self._database, self._plan = database, plan
        self._key = {"plan": plan, "host": host, "lease": LEASE}
        self._channel = f"swarmlead_{plan}"

    def listening(self) -> AbstractContextManager[Listener]:
        return self._database.listening(self._channel, [LETTERS])

    def standing(self) -> LeadRow | None:
        """Return the plan's lead and lease, or None if the database does not know the plan."""
        rows = self._query(
            f"SELECT epoch, host, extract(epoch FROM now() - {_LEASE_END})::float, {_VERSION}"
            " FROM swarmlead.plans WHERE plan = %(plan)s AND host IS NOT NULL"
        )
        return LeadRow(*rows[0]) if rows else None

    def about(self) -> Any:
        rows = self._query("SELECT about FROM swarmlead.plans WHERE plan = %(plan)s")
        return rows[0][0] if rows else None

    def seize(self, seen: int, epoch: int, about: Mapping[str, Any], *, force: bool) -> bool:
        """Begin `epoch` if the last is still `seen`, and its lease is over or is this host's."""
        with self._database.transaction() as connection:
            won = connection.execute(
                "INSERT INTO swarmlead.plans AS old"
                " VALUES (%(plan)s, %(epoch)s, %(host)s, clock_timestamp() + %(lease)s, %(about)s)"
                " ON CONFLICT (plan) DO UPDATE SET epoch = excluded.epoch, host = excluded.host,"
                " until = excluded.until, about = excluded.about"
                " WHERE old.epoch < excluded.epoch AND (old.host IS NULL OR old.epoch = %(seen)s"
                " AND (%(force)s OR old.host = excluded.host"
                f" OR {_LEASE_END.replace('until', 'old.until')} < clock_timestamp()))",
                self._key | {"seen": seen, "epoch": epoch, "about": Jsonb(about), "force": force},
            ).rowcount
            if won:
                self._notify(connection, "lead")
        return bool(won)

    def renew(self, epoch: int) -> None:
        if not self._query(
            "UPDATE swarmlead.plans SET until = now() + %(lease)s"
            " WHERE plan = %(plan)s AND epoch = %(epoch)s AND host = %(host)s RETURNING 1",
            epoch=epoch,
        ):
            raise Deposed

    def free_name(self, wanted: str) -> str:
        """Reserve a name that no other host of the plan has, or has had."""
        names = itertools.chain([wanted], (f"{wanted}-{n}" for n in itertools.count(2)))
        reserve = (
            "INSERT INTO swarmlead.hosts (plan, name) VALUES (%(plan)s, %(name)s)"
            " ON CONFLICT DO NOTHING RETURNING 1"
        )
        return next(name for name in names if self._query(reserve, name=name))

    def offer(self, offer: Mapping[str, Any]) -> None:
        """Record that this host is alive, and what it offers."""
        self._query(
            "INSERT INTO swarmlead.hosts (plan, name, seen, offer)"
            " SELECT plan, %(host)s, now(), %(offer)s FROM swarmlead.plans WHERE plan = %(plan)s"
            " ON CONFLICT (plan, name) DO UPDATE SET seen = now(), offer = excluded.offer"
            " RETURNING 1",
            offer=Jsonb(offer),
        )

    def hosts(self) -> list[HostRow]:
        """Return the plan's hosts in the order in which they joined."""
        rows = self._query(
            "SELECT name, offer, extract(epoch FROM now() - seen)::float FROM swarmlead.hosts"
            " WHERE plan = %(plan)s AND seen IS NOT NULL ORDER BY joined"
        )
        return [HostRow(*row) for row in rows]

    @contextmanager
    def files(self) -> Iterator[Files]:
        with self._database.transaction(snapshot=True) as connection:
            yield Files(connection, self._plan)

    def write(self, epoch: int, changes: Sequence[FileUpdate]) -> None:
        with self._database.transaction() as connection, connection.cursor() as cursor:
            hold_epoch(connection, self._plan, epoch)
            ((version,),) = connection.execute(f"SELECT {_VERSION} + 1", self._key)
            cursor.executemany(
                "DELETE FROM swarmlead.files WHERE plan = %s AND path = %s AND start >= %s",
                [(self._plan, each.path, each.start) for each in changes],
            )
            cursor.executemany(
                "INSERT INTO swarmlead.files VALUES (%s, %s, %s, %s, %s, %s, %s, %s)",
                [(self._plan, *each[:3], *(each.entry or (0, "", 0)), version) for each in changes],
            )
            self._notify(connection, "files")

    def sent(self) -> dict[str, bool]:
        """This host's letters, and whether a lead has dealt with each."""
        return dict(
            self._query(
                "SELECT name, body IS NULL FROM swarmlead.letters"
                " WHERE plan = %(plan)s AND host = %(host)s"
            )
        )

    def send(self, letters: Mapping[str, bytes], forget: Collection[str]) -> None:
        with self._database.transaction() as connection, connection.cursor() as cursor:
            cursor.executemany(
                "INSERT INTO swarmlead.letters VALUES (%(plan)s, %(host)s, %(name)s, %(body)s)"
                " ON CONFLICT DO NOTHING",
                [self._key | {"name": name, "body": body} for name, body in letters.items()],
            )
            connection.execute(
                "DELETE FROM swarmlead.letters"
                " WHERE plan = %(plan)s AND host = %(host)s AND name = ANY(%(names)s)",
                self._key | {"names": list(forget)},
            )
            if letters:
                self._notify(connection, LETTERS)

    def waiting(self) -> list[tuple[str, str, bytes]]:
        """The host, name and body of other hosts' letters. Each host's are in their order."""
        return self._query(
            "SELECT host, name, body FROM swarmlead.letters WHERE plan = %(plan)s"
            ' AND host <> %(host)s AND body IS NOT NULL ORDER BY name COLLATE "C"'
        )

    def confirm(self, epoch: int, host: str, name: str) -> None:
        with self._database.transaction() as connection:
            hold_epoch(connection, self._plan, epoch)
            connection.execute(
                "UPDATE swarmlead.letters SET body = NULL"
                " WHERE plan = %s AND host = %s AND name = %s",
                [self._plan, host, name],
            )
            self._notify(connection, "confirmed")

    def _query(self, query: str, **values: object) -> list[Any]:
        with self._database.transaction() as connection:
            return connection.execute(query, self._key | values).fetchall()

    def _notify(self, connection: Connection, news: str) -> None:
        connection.execute("SELECT pg_notify(%s, %s)", [self._channel, news])
