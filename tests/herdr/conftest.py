import pytest

from tests.herdr.swarm import InHerdr
from tests.support.herdr import BACKENDS, HerdrServer


@pytest.fixture(params=BACKENDS)
def herdr_server(request):
    """A running server of each backend. `start(env)` starts it afresh with more variables."""
    server = HerdrServer(request.param)
    try:
        yield server.start()
    finally:
        server.close()


@pytest.fixture
def swarm(herdr_server, tmp_path, request):
    project = InHerdr(tmp_path, herdr_server, peers="peers" in request.node.originalname)
    yield project
    project.close()
