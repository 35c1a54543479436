"""Which driver serves which kind of agent."""

from orchestrator.agents.driver import AgentSetup, Driver

BUILT_IN: tuple[str, ...] = ()


def driver_for(setup: AgentSetup) -> Driver:
    return Driver(setup)
