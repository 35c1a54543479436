"""The PostgreSQL schema, as the steps that make it. A released step never changes."""

from typing import Any

import psycopg

STEPS = [
    """
    CREATE TABLE swarmlead.migrations (version integer PRIMARY KEY);
    CREATE TABLE swarmlead.plans (
        plan text PRIMARY KEY,
        epoch bigint NOT NULL,
        host text,
        until timestamptz,
        about jsonb,
        -- As part of a key, the epoch cannot change while a write has the row FOR KEY SHARE.
        UNIQUE (plan, epoch)
    );
    CREATE TABLE swarmlead.leases (
        login text PRIMARY KEY,
        plan text NOT NULL REFERENCES swarmlead.plans ON DELETE CASCADE,
        owner text NOT NULL,
        until timestamptz NOT NULL,
        marker text NOT NULL,
        lead_pid integer NOT NULL,
        lead_started text NOT NULL
    );
    CREATE TABLE swarmlead.hosts (
        plan text REFERENCES swarmlead.plans ON DELETE CASCADE,
        name text,
        joined timestamptz NOT NULL DEFAULT clock_timestamp(),
        seen timestamptz,
        offer jsonb,
        PRIMARY KEY (plan, name)
    );
    CREATE TABLE swarmlead.files (
        plan text REFERENCES swarmlead.plans ON DELETE CASCADE,
        path text,
        start bigint,
        content bytea,
        size bigint NOT NULL,
        digest text NOT NULL,
        mtime bigint NOT NULL,
        version bigint NOT NULL,
        PRIMARY KEY (plan, path, start)
    );
    CREATE INDEX ON swarmlead.files (plan, version);
    CREATE TABLE swarmlead.letters (
        plan text REFERENCES swarmlead.plans ON DELETE CASCADE,
        host text,
        name text,
        body bytea,
        PRIMARY KEY (plan, host, name)
    );
    """,
]
_LOCK = int.from_bytes(b"swarmld")


def version(connection: psycopg.Connection[Any]) -> int:
    ((found,),) = connection.execute("SELECT max(version) FROM swarmlead.migrations")
    return int(found or 0)


def upgrade(connection: psycopg.Connection[Any]) -> int:
    """Take the missing steps in the caller's transaction, and return the version.

    A newer one is left alone.
    """
    if (found := _version_if_any(connection)) >= len(STEPS):
        return found
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
    # IF NOT EXISTS would need the right to create it, even if an administrator already has.
    if not connection.execute("SELECT FROM pg_namespace WHERE nspname = 'swarmlead'").rowcount:
        connection.execute("CREATE SCHEMA swarmlead")
    for number in range(_version_if_any(connection), len(STEPS)):
        connection.execute(STEPS[number])
        connection.execute("INSERT INTO swarmlead.migrations VALUES (%s)", [number + 1])
    return version(connection)


def _version_if_any(connection: psycopg.Connection[Any]) -> int:
    table = "SELECT FROM pg_tables WHERE schemaname = 'swarmlead' AND tablename = 'migrations'"
    return version(connection) if connection.execute(table).rowcount else 0
