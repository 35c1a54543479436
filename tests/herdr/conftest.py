import pytest

from tests.herdr.swarm import InHerdr
from tests.support.herdr import BACKENDS, HerdrServer


@pytest.fixture(params=BACKENDS)
def unstarted_server(request):
    server = HerdrServer(request.param)
    yield server
    server.close()


@pytest.fixture
def herdr_server(unstarted_server):
    """A running server of each backend. `start(env)` starts it afresh with more variables."""
    return unstarted_server.start()


@pytest.fixture
def swarm(unstarted_server, tmp_path, request):
    project = InHerdr(tmp_path, unstarted_server, peers="peers" in request.node.originalname)
    yield project
    project.close()
