"""What an attempt is granted, and how the brief says so."""

import re
from collections.abc import Sequence

from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.kinds import BUILT_IN

_TOOL_RULE = re.compile(r"(mcp__[\w*-]+|[A-Z][A-Za-z]*)(\(.*\))?", re.DOTALL)


def is_confined(setup: AgentSetup) -> bool:
    return setup.sandbox and not setup.bypass


def has_network(setup: AgentSetup) -> bool:
    return setup.network and not setup.read_only


def folders(setup: AgentSetup) -> list[str]:
    """The `allow` entries that end in a slash."""
    return [] if setup.read_only else [entry for entry in setup.allow if entry.endswith("/")]


def tool_rules(setup: AgentSetup) -> list[str]:
    """Entries in Claude Code's own rule syntax, such as `WebFetch(domain:example.org)`."""
    return [] if setup.read_only else list(filter(_TOOL_RULE.fullmatch, setup.allow))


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
    granted = "".join(f", `{entry}`" for entry in allow if entry.endswith("/"))
    rules = ", ".join(f"`{entry}`" for entry in allow if _TOOL_RULE.fullmatch(entry))
    return [
        "You may run any command, git included. Commands run in a sandbox.",
        f"They may write to your worktree, the tools' caches{granted} and `$TMPDIR`, "
        "but not to `/tmp`. They cannot read credentials.",
        "You have internet access."
        if network
        else "You have no internet access. Start a local server in the same command that uses it.",
        *([f"You are also granted {rules}."] if rules and kind == "claude" else []),
        "A request to leave the sandbox is never granted. If the task needs more, say what.",
    ]
