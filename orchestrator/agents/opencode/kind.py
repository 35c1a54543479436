"""OpenCode as a kind of agent."""

from orchestrator.agents.acp.kind import AcpAgent
from orchestrator.agents.driver import AgentSetup, Driver
from orchestrator.agents.opencode import login


class OpenCode(AcpAgent):
    title = "OpenCode"
    install_command = "npm install -g opencode-ai"
    login_command = "opencode auth login"
    tested_version = "1.19.5"
    acp_arguments = ("acp",)
    credentials = login.CREDENTIALS
    project_files = (".opencode", "opencode.json", "opencode.jsonc", "CONTEXT.md")
    instruction_files, skills = ("AGENTS.md",), ".opencode/skills"
    meters = frozenset({"meter_tokens"})
    endpoint = staticmethod(login.endpoint)
    provider_env = staticmethod(login.provider_env)
    paying_keys = staticmethod(login.paying_keys)
    read_login = staticmethod(login.read_login)

    def driver(self, setup: AgentSetup) -> Driver:
        from orchestrator.agents.opencode.driver import OpenCodeDriver

        return OpenCodeDriver(setup)


KIND = OpenCode
