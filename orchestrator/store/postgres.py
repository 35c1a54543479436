"""The store in PostgreSQL, where leases run on the database's clock."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta

from orchestrator.errors import Deposed
from orchestrator.store.contract import LoginClaim, LoginLease, is_in_use_here
from orchestrator.store.database import Connection, Database
from orchestrator.system.processes import Process, this_host

ACCOUNT_LEASE = timedelta(seconds=60)


class PostgresStore:
    keep_every = ACCOUNT_LEASE.total_seconds() / 4

    def __init__(self, database: Database, plan: str) -> None:
        self._database, self._plan = database, plan

    def seats(self, claim: LoginClaim) -> list[list[str]]:
        """In one database a name stands for one login, but each machine has its own default."""
        host = claim.host or this_host()
        own = [[f"{host}:{claim.identity}"]] if claim.identity else []
        return [*own, claim.seats_in(host if claim.account.profile == "default" else "*")]

    def epoch(self) -> int:
        with self._database.transaction() as connection:
            query = "SELECT epoch FROM swarmlead.plans WHERE plan = %s"
            return next((epoch for (epoch,) in connection.execute(query, [self._plan])), 0)

    def raise_epoch(self, epoch: int) -> None:
        with self._fenced(epoch):
            pass

    def lease(self, epoch: int, lease: LoginLease) -> str | None:
        with self._fenced(epoch) as connection:
            connection.execute("LOCK swarmlead.leases IN SHARE ROW EXCLUSIVE MODE")
            # Nobody could renew while the server was down.
            rows = connection.execute(
                "SELECT login, owner, greatest(until, pg_postmaster_start_time() + %s) > now(),"
                " marker, lead_pid, lead_started FROM swarmlead.leases WHERE login = ANY(%s)",
                [ACCOUNT_LEASE, list(lease.seats)],
            )
            held = {seat: by for seat, by, runs, *user in rows if runs or is_in_use_here(*user)}
            if (seat := lease.choose(held)) is None:
                return str(held[lease.seats[0]])
            connection.execute("DELETE FROM swarmlead.leases WHERE login = %s", [seat])
            connection.execute(
                "INSERT INTO swarmlead.leases VALUES (%s, %s, %s, now() + %s, %s, %s, %s)",
                [seat, self._plan, lease.owner, ACCOUNT_LEASE, lease.marker, *Process.current()],
            )
        return None

    def keep_leases(self, epoch: int, owners: Collection[str]) -> None:
        with self._fenced(epoch) as connection:
            connection.execute(
                "DELETE FROM swarmlead.leases WHERE plan = %s AND owner <> ALL(%s)",
                [self._plan, list(owners)],
            )
            connection.execute(
                "UPDATE swarmlead.leases SET until = now() + %s WHERE plan = %s",
                [ACCOUNT_LEASE, self._plan],
            )

    @contextmanager
    def _fenced(self, epoch: int) -> Iterator[Connection]:
        with self._database.transaction() as connection:
            key = {"plan": self._plan, "epoch": epoch}
            connection.execute(
                "INSERT INTO swarmlead.plans VALUES (%(plan)s, %(epoch)s) ON CONFLICT DO NOTHING",
                key,
            )
            connection.execute(
                "UPDATE swarmlead.plans SET epoch = %(epoch)s"
                " WHERE plan = %(plan)s AND epoch < %(epoch)s",
                key,
            )
            hold_epoch(connection, self._plan, epoch)
            yield connection


def hold_epoch(connection: Connection, plan: str, epoch: int) -> None:
    """Keep another epoch from starting during this transaction, or raise if one already has."""
    query = "SELECT FROM swarmlead.plans WHERE plan = %s AND epoch = %s FOR KEY SHARE"
    if not connection.execute(query, [plan, epoch]).rowcount:
        raise Deposed
