import pytest

from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.kinds import driver_for


@pytest.fixture
def new_driver(tmp_path):
    def make(kind, env=None, **settings):
        scratch, env = tmp_path / "scratch", {"HOME": str(tmp_path), **(env or {})}
        return driver_for(AgentSetup(kind, tmp_path / "worktree", scratch, env, **settings))

    return make
