import os
from contextlib import closing

import pytest

from orchestrator.store.choice import database
from tests.support import postgres


@pytest.fixture(scope="session")
def server(request):
    postgres.require(request.config, postgres.programs(), "PostgreSQL")
    with closing(postgres.Server()) as started:
        yield started


@pytest.fixture
def new_database(server, monkeypatch):
    """The name of an empty one, which `SWARMLEAD_STORE` now means."""
    name = f"test_{os.urandom(4).hex()}"
    monkeypatch.setenv("SWARMLEAD_STORE", server.new_database(name))
    database.cache_clear()
    yield name
    database.cache_clear()
    server.sql(f"DROP DATABASE {name} WITH (FORCE)", "postgres")
