import pytest

from tests.hosts import network
from tests.hosts.team import Team
from tests.support import postgres


@pytest.fixture
def team(tmp_path, request):
    postgres.require(request.config, postgres.programs(), "PostgreSQL")
    postgres.require(request.config, network.is_possible(), "root, ip and nft")
    with Team(tmp_path) as made:
        yield made
