"""An agent that speaks the Agent Client Protocol, as a kind of agent."""

import sys
from collections.abc import Collection, Sequence

from orchestrator.agents.acp import display
from orchestrator.agents.driver import AgentSetup, Driver
from orchestrator.agents.kind import AgentKind, Login
from orchestrator.agents.program import Program, try_sandbox
from orchestrator.system.sandbox.kinds import Policy, choose


class AcpAgent(AgentKind):
    """The defaults are for one that `acp` names, and a built-in one overrides what it knows."""

    hears_notices = has_own_sandbox = needs_private_network = answers_in_json = True
    reports_limits = True
    # These follow the program's name to make it speak the protocol.
    acp_arguments: tuple[str, ...] = ()
    transcribe = staticmethod(display.transcribe)

    def driver(self, setup: AgentSetup) -> Driver:
        from orchestrator.agents.acp.driver import AcpDriver

        return AcpDriver(setup)

    def program(self, command: Sequence[str]) -> Sequence[str]:
        return [word for word in command if word not in self.acp_arguments] or (self.name,)

    def read_login(self, program: Program) -> Login:
        return Login()

    def sandbox_problem(self, program: Program) -> str | None:
        if sys.platform == "darwin":
            return None
        # The sandbox of its commands starts inside its own, and that inside the keeper's.
        argv = ["/usr/bin/env"]
        for _ in range(3):
            argv = choose(enabled=True).wrap(Policy({"/": "read"}), argv, program.env, "exec").argv
        return try_sandbox(argv, program.env)

    def pane_problem(self, variables: Collection[str]) -> str | None:
        return "the Agent Client Protocol is headless; for a pane, give the agent a `command`"

    def tool_rules(self, allow: Sequence[str]) -> list[str]:
        return [entry for entry in allow if not entry.endswith("/")]
