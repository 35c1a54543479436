import pytest

from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.registry import kind_named


@pytest.fixture
def new_driver(tmp_path):
    def make(kind, env=None, **settings):
        scratch, env = tmp_path / "scratch", {"HOME": str(tmp_path), **(env or {})}
        setup = AgentSetup(kind, tmp_path / "worktree", scratch, env, **settings)
        return kind_named(kind).driver(setup)

    return make
