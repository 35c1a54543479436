import pytest

from tests.support.ak_standin import AkStandIn


@pytest.fixture
def standin(tmp_path):
    standin = AkStandIn(tmp_path / "the kit")
    standin.set_account("codex", "w1", 64, resets_at=4_000_000_000)
    standin.set_account("claude", "w2", 20)
    return standin
