"""GitHub Copilot CLI as a kind of agent."""

from orchestrator.agents.acp.kind import AcpAgent
from orchestrator.agents.copilot import login
from orchestrator.agents.driver import AgentSetup, Driver


class CopilotCli(AcpAgent):
    title = "Copilot CLI"
    install_command = "npm install -g @github/copilot"
    login_command = "copilot login"
    tested_version = "1.0.102"
    acp_arguments = ("--acp",)
    credentials = login.CREDENTIALS
    project_files = tuple(
        f".github/{name}"
        for name in (
            *("copilot", "copilot-instructions.md", "instructions", "hooks", "agents", "skills"),
            *("extensions", "mcp.json", "lsp.json"),
        )
    )
    instruction_files, skills = (".github/copilot-instructions.md", "AGENTS.md"), ".github/skills"
    loads_instructions = loads_those_of_others = True
    meters = frozenset({"meter_tokens"})
    endpoint = staticmethod(login.endpoint)
    paying_keys = staticmethod(login.paying_keys)
    read_login = staticmethod(login.read_login)

    def driver(self, setup: AgentSetup) -> Driver:
        from orchestrator.agents.copilot.driver import CopilotDriver

        return CopilotDriver(setup)


KIND = CopilotCli
