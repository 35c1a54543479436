"""Lists the built-in kinds of agent, and finds a kind by its name."""

from functools import cache
from importlib import import_module
from pathlib import Path

from orchestrator.agents.kind import AgentKind

# Each name is a folder of this package, whose `kind.py` sets KIND to a subclass of AgentKind.
BUILT_IN: tuple[str, ...] = (
    "claude",
    "codex",
)
# A command may start an agent that is not built in.
_OTHERS_SETTINGS = (
    *("AGENTS.md", ".agents", ".mcp.json", "GEMINI.md", ".gemini", ".cursor", ".cursorrules"),
    *("opencode.json", "opencode.jsonc", ".opencode", ".aider.conf.yml"),
    *(".github/copilot-instructions.md", ".github/instructions", ".github/hooks"),
)


@cache
def kind_named(name: str) -> AgentKind:
    """Return the built-in kind with this name. Any other name is a command agent."""
    if name not in BUILT_IN:
        return AgentKind(name)
    kind: AgentKind = import_module(f"orchestrator.agents.{name}.kind").KIND(name)
    return kind


def built_in_kinds() -> list[AgentKind]:
    return [kind_named(name) for name in BUILT_IN]


def reviewers() -> frozenset[str]:
    """Return the kinds that can review with no setting."""
    return frozenset(kind.name for kind in built_in_kinds() if kind.answers_in_json)


def configures_an_agent(path: str) -> bool:
    """Return whether an agent's program would take this file as settings or instructions."""
    names = {*_OTHERS_SETTINGS, *(name for kind in built_in_kinds() for name in kind.project_files)}
    return any(f"/{name.lower()}/" in f"/{path.lower()}/" for name in names)


def titles_with_meter(meter: str) -> list[str]:
    return [kind.title for kind in built_in_kinds() if meter in kind.meters]


def is_placeholder(worktree: Path, name: str) -> bool:
    """Return whether an untracked path is a file that an agent's program made for itself."""
    return any(kind.is_placeholder(worktree, name) for kind in built_in_kinds())


def may_hold_work(name: str) -> bool:
    return any(kind.may_hold_work(name) for kind in built_in_kinds())
