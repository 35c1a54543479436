"""Keeps the database login in `SWARMLEAD_STORE` from the programs that swarmlead starts."""

import os
import re
from collections.abc import Mapping

VARIABLE = "SWARMLEAD_STORE"
_POSTGRES = ("postgresql://", "postgres://")
_PASSWORD = re.compile(r"://[^:@/]*:([^@]+)@|[?&](?:ssl)?password=([^&]+)")
# The other ways in which libpq gets a login.
_LOGIN_VARIABLES = ("PGPASSWORD", "PGPASSFILE", "PGSERVICEFILE", "PGSSLKEY")


def postgres_url() -> str | None:
    named = os.environ.get(VARIABLE, "").strip()
    return named if named.startswith(_POSTGRES) else None


def passwords() -> set[str]:
    """Return the store's passwords, both percent-encoded and decoded."""
    if (url := postgres_url()) is None:
        return set()
    from urllib.parse import unquote  # Keepers load this module.

    written = [each for found in _PASSWORD.findall(url) for each in found]
    return {*written, *map(unquote, written), os.environ.get("PGPASSWORD", "")} - {""}


def login_variables() -> set[str]:
    """Return the names of this process's variables that hold the database login."""
    if postgres_url() is None:
        return set()
    forms = [form for each in passwords() for form in (f":{each}@", f"password={each}")]
    copies = (
        name
        for name, value in os.environ.items()
        # A short one, such as `postgres`, is also the value of much that is no secret.
        if (len(value) > 8 and value in passwords()) or any(form in value for form in forms)
    )
    return {VARIABLE, *_LOGIN_VARIABLES, *copies}


def without_login(env: Mapping[str, str]) -> dict[str, str]:
    withheld = login_variables()
    return {name: value for name, value in env.items() if name not in withheld}


def as_secrets() -> dict[str, str]:
    """Return the passwords under names that `redact` treats as secrets."""
    return {f"{VARIABLE}_{n}_PASSWORD": each for n, each in enumerate(passwords())}
