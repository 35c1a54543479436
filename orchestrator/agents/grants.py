"""What an attempt may do beyond editing its worktree, read from its `allow` entries."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.kinds import BUILT_IN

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


def describe(
    kind: str, *, allow: Sequence[str], network: bool, bypass: bool, sandbox: bool
) -> list[str]:
    """Sentences for the brief: what this agent is granted, and what it is not."""
    if kind not in BUILT_IN:
        return []
    if bypass:
        return ["You may run any command, and no sandbox confines it. Keep to your worktree."]
    if not sandbox:
        web = "You may use your web tools." if network else "Your web tools are off."
        return ["You may run any command, and no sandbox confines it. Keep to your worktree.", web]
    folders = "".join(f", `{entry}`" for entry in allow if entry.endswith("/"))
    rules = ", ".join(f"`{entry}`" for entry in allow if _TOOL_RULE.fullmatch(entry))
    return [
        "You may run any command, git included. Commands run in a sandbox.",
        f"They may write to your worktree, the tools' caches{folders} and `$TMPDIR`, "
        "and cannot read credentials.",
        "You have internet access."
        if network
        else "You have no internet access. A command can reach servers that it starts on loopback.",
        *([f"You are also granted {rules}."] if rules and kind == "claude" else []),
        "A request to leave the sandbox is never granted. If the task needs more, say what.",
    ]
