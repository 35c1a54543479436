"""Forwards to the registry."""

from orchestrator.agents.driver import AgentSetup, Driver
from orchestrator.agents.registry import BUILT_IN as BUILT_IN
from orchestrator.agents.registry import kind_named


def driver_for(setup: AgentSetup) -> Driver:
    return kind_named(setup.kind).driver(setup)
