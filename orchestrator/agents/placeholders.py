"""Recognises the files that an agent's program leaves in a worktree for its own use."""

from pathlib import Path

from orchestrator.agents.registry import built_in_kinds


def is_placeholder(worktree: Path, name: str) -> bool:
    """Return whether an untracked path is a file that an agent's program made for itself."""
    return any(kind.is_placeholder(worktree, name) for kind in built_in_kinds())


def may_hold_work(name: str) -> bool:
    return any(kind.may_hold_work(name) for kind in built_in_kinds())
