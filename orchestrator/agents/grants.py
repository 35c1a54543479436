"""What an attempt may do beyond editing its worktree, read from its `allow` entries."""

import os
import re
from pathlib import Path

from orchestrator.agents.driver import AgentSetup

_TOOL_RULE = re.compile(r"(mcp__[\w*-]+|[A-Z][A-Za-z]*)(\(.*\))?", re.DOTALL)


def writable_folders(setup: AgentSetup) -> list[str]:
    """The lane's own folders, and the entries that end in a slash."""
    granted = [setup.worktree / os.path.expanduser(e) for e in setup.allow if e.endswith("/")]
    return [str(Path(folder).resolve()) for folder in (*setup.writable, *granted)]


def tool_rules(setup: AgentSetup) -> list[str]:
    """Entries in Claude Code's own rule syntax, such as `WebFetch(domain:example.org)`."""
    return [entry for entry in setup.allow if _TOOL_RULE.fullmatch(entry)]


def command_prefixes(setup: AgentSetup) -> list[str]:
    """Every other entry: the first words of a command."""
    return [
        entry.strip()
        for entry in setup.allow
        if entry.strip() and not entry.endswith("/") and not _TOOL_RULE.fullmatch(entry)
    ]
