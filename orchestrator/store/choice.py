"""Opening the store that the environment names."""

from functools import cache
from typing import TYPE_CHECKING

from orchestrator.errors import BadInput
from orchestrator.store.contract import Store
from orchestrator.store.sqlite import SqliteStore, sqlite_path
from orchestrator.system.store_login import VARIABLE, postgres_url

if TYPE_CHECKING:
    from orchestrator.store.database import Database


def open_store(plan: str) -> Store:
    if postgres_url() is None:
        return SqliteStore(sqlite_path(), plan)
    connected = database()
    from orchestrator.store.postgres import PostgresStore

    return PostgresStore(connected, plan)


@cache
def database() -> "Database":
    if (url := postgres_url()) is None:
        raise BadInput(f"hosts share a plan through PostgreSQL; set {VARIABLE}=postgresql://…")
    try:
        from orchestrator.store.database import Database
    except ImportError:
        raise BadInput(
            f"{VARIABLE} names PostgreSQL, whose driver is missing; install swarmlead[postgres]"
        ) from None
    return Database(url)
