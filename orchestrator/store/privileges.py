"""Finds the privileges that the database's user lacks, before any plan depends on them."""

from typing import Any

import psycopg

_ON_TABLES = {
    "migrations": ["SELECT"],
    "plans": ["SELECT", "INSERT", "UPDATE"],
    "leases": ["SELECT", "INSERT", "UPDATE", "DELETE"],
    "hosts": ["SELECT", "INSERT", "UPDATE"],
    "files": ["SELECT", "INSERT", "DELETE"],
    "letters": ["SELECT", "INSERT", "UPDATE", "DELETE"],
}
_STANDING = """
SELECT quote_ident(current_user),
    has_database_privilege(current_database(), 'CREATE'), n.oid,
    has_schema_privilege(n.oid, 'USAGE'), has_schema_privilege(n.oid, 'CREATE')
FROM (SELECT) AS one LEFT JOIN pg_namespace n ON nspname = 'swarmlead'
"""
_HELD = """
SELECT relname::text, array(
    SELECT wanted FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS wanted
    WHERE has_table_privilege(c.oid, wanted)
) FROM pg_class c WHERE relnamespace = %s::oid AND relkind = 'r'
"""


def missing_grants(connection: psycopg.Connection[Any]) -> list[str]:
    """Return the statements that would give the user what it lacks."""
    ((user, may_add, schema, may_use, may_fill),) = connection.execute(_STANDING)
    if schema is None:
        return [] if may_add else [f"CREATE SCHEMA swarmlead AUTHORIZATION {user}"]
    held = dict(connection.execute(_HELD, [schema]).fetchall())
    grants = []
    if not may_use:
        grants.append(f"GRANT USAGE ON SCHEMA swarmlead TO {user}")
    if "migrations" not in held and not may_fill:
        grants.append(f"GRANT CREATE ON SCHEMA swarmlead TO {user}")
    if any(name in held and set(needed) - set(held[name]) for name, needed in _ON_TABLES.items()):
        grants.append(
            f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA swarmlead TO {user}"
        )
    return grants
