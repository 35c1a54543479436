"""Forwards to the registry."""

from orchestrator.agents.driver import AgentCommand, AgentSetup
from orchestrator.agents.registry import kind_named


def interactive_launch(setup: AgentSetup) -> AgentCommand:
    return kind_named(setup.kind).interactive_command(setup)
