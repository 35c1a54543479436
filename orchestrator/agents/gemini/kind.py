"""Gemini CLI as a kind of agent."""

from orchestrator.agents.acp.kind import AcpAgent
from orchestrator.agents.driver import AgentSetup, Driver
from orchestrator.agents.gemini import login


class GeminiCli(AcpAgent):
    title = "Gemini CLI"
    install_command = "npm install -g @google/gemini-cli"
    login_command = "gemini"
    tested_version = "0.72.0"
    acp_arguments = ("--acp",)
    credentials = login.CREDENTIALS
    project_files = (".gemini", "GEMINI.md", ".geminiignore")
    instruction_files, skills = ("GEMINI.md",), ".gemini/skills"
    meters = frozenset({"meter_tokens"})
    endpoint = staticmethod(login.endpoint)
    provider_env = staticmethod(login.provider_env)
    paying_keys = staticmethod(login.paying_keys)
    ignored_variables = staticmethod(login.ignored_variables)
    read_login = staticmethod(login.read_login)

    def driver(self, setup: AgentSetup) -> Driver:
        from orchestrator.agents.gemini.driver import GeminiDriver

        return GeminiDriver(setup)


KIND = GeminiCli
