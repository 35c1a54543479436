"""Claude Code as a kind of agent."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from orchestrator.agents.claude import display, login, permissions, sandbox
from orchestrator.agents.driver import AgentCommand, AgentSetup, Driver
from orchestrator.agents.kind import AgentKind

# Claude Code stages its edits in the first, and gives subagents their checkouts in the second.
_STAGING, _CHECKOUTS = "/.claude/.cc-writes/", "/.claude/worktrees/"


class ClaudeCode(AgentKind):
    title = "Claude Code"
    install_command = "npm install -g @anthropic-ai/claude-code"
    login_command = "claude auth login"
    tested_version = "2.1.358"
    credentials = login.CREDENTIALS
    hears_notices = has_own_sandbox = reports_limits = answers_in_json = True
    project_files = (".claude", "CLAUDE.md", "CLAUDE.local.md")
    instruction_files, skills = ("CLAUDE.md", ".claude/CLAUDE.md"), ".claude/skills"
    loads_instructions = True
    meters = frozenset({"meter_spend", "meter_tokens"})
    screen = display.SCREEN
    transcribe = staticmethod(display.transcribe)
    endpoint = staticmethod(login.endpoint)
    read_login = staticmethod(login.read_login)
    sandbox_problem = staticmethod(sandbox.sandbox_problem)
    tool_rules = staticmethod(permissions.tool_rules)

    def driver(self, setup: AgentSetup) -> Driver:
        from orchestrator.agents.claude.driver import ClaudeDriver

        return ClaudeDriver(setup)

    def interactive_command(self, setup: AgentSetup) -> AgentCommand:
        # In this mode, a request that the driver would refuse does not open a dialog.
        return permissions.launch_command(setup, "dontAsk")

    def resume_arguments(self, conversation: str) -> list[str]:
        return [f"--resume={json.loads(conversation)[0]}"]

    def bypass_problem(self, env: Mapping[str, str]) -> str | None:
        as_root = os.geteuid() == 0 and not env.get("IS_SANDBOX")
        return "Claude Code refuses bypass as root" if as_root else None

    def is_placeholder(self, worktree: Path, name: str) -> bool:
        return any(folder in f"/{name}/" for folder in (_STAGING, _CHECKOUTS))

    def may_hold_work(self, name: str) -> bool:
        return _CHECKOUTS in f"/{name}/"


KIND = ClaudeCode
