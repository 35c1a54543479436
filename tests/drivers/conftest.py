import pytest

from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.registry import kind_named


@pytest.fixture
def new_driver(tmp_path):
    drivers = []

    def make(kind, env=None, **settings):
        scratch, env = tmp_path / "scratch", {"HOME": str(tmp_path), **(env or {})}
        setup = AgentSetup(kind, tmp_path / "worktree", scratch, env, **settings)
        drivers.append(kind_named(kind, "acp" if kind == "other" else None).driver(setup))
        return drivers[-1]

    yield make
    for driver in drivers:
        driver.close()
