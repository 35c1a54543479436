import pytest

from tests.support.herdr import BACKENDS, HerdrServer


@pytest.fixture(params=BACKENDS)
def herdr_server(request):
    """A running server of each backend. `start(env)` starts it afresh with more variables."""
    server = HerdrServer(request.param)
    try:
        yield server.start()
    finally:
        server.close()
