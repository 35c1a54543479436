"""Lists the built-in kinds of agent, and finds a kind by its name."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Literal

from orchestrator.agents.acp.kind import AcpAgent
from orchestrator.agents.kind import AgentKind

# Each name is a folder of this package, whose `kind.py` sets KIND to a subclass of AgentKind.
BUILT_IN: tuple[str, ...] = (
    "claude",
    "codex",
    "gemini",
    "opencode",
    "copilot",
)
# A command may start an agent that is not built in.
_OTHERS_SETTINGS = (
    "AGENTS.md",
    ".agents",
    ".mcp.json",
    ".cursor",
    ".cursorrules",
    ".aider.conf.yml",
)
# The key of `[agents.NAME]` that gives the agent's program, if one does.
Declared = Literal["command", "acp"] | None


@cache
def kind_named(name: str, declared: Declared = None) -> AgentKind:
    """Return the built-in kind with this name, or else the kind that its key stands for."""
    if name not in BUILT_IN:
        return AcpAgent(name) if declared == "acp" else AgentKind(name)
    kind: AgentKind = import_module(f"orchestrator.agents.{name}.kind").KIND(name)
    # The program of an ACP agent is replaced by `acp`. A `command` gets the brief on stdin.
    return AgentKind(name) if declared == "command" and isinstance(kind, AcpAgent) else kind


def built_in_kinds() -> list[AgentKind]:
    return [kind_named(name) for name in BUILT_IN]


def configures_an_agent(path: str) -> bool:
    """Return whether an agent's program would take this file as settings or instructions."""
    names = {*_OTHERS_SETTINGS, *(name for kind in built_in_kinds() for name in kind.project_files)}
    return any(f"/{name.lower()}/" in f"/{path.lower()}/" for name in names)


def is_placeholder(worktree: Path, name: str) -> bool:
    """Return whether an untracked path is a file that an agent's program made for itself."""
    return any(kind.is_placeholder(worktree, name) for kind in built_in_kinds())


def may_hold_work(name: str) -> bool:
    return any(kind.may_hold_work(name) for kind in built_in_kinds())
