"""Which driver serves which kind of agent."""

from orchestrator.agents.driver import AgentSetup, Driver

BUILT_IN: tuple[str, ...] = ("claude", "codex")


def driver_for(setup: AgentSetup) -> Driver:
    if setup.kind == "claude":
        from orchestrator.agents.claude import ClaudeDriver

        return ClaudeDriver(setup)
    if setup.kind == "codex":
        from orchestrator.agents.codex import CodexDriver

        return CodexDriver(setup)
    return Driver(setup)
