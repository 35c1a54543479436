"""Recognises what a CLI or its sandbox leaves in a worktree."""

from pathlib import Path

# Claude Code stages its edits in the first, and gives subagents their checkouts in the second.
_STAGING, _CHECKOUTS = "/.claude/.cc-writes/", "/.claude/worktrees/"
# Written for Codex in a pane.
CODEX_MARKER = ".codex/.gitignore"


def is_placeholder(worktree: Path, name: str) -> bool:
    """`name` is an untracked path, as `git ls-files --others` lists it.

    The sandboxes are set up to put no files in the worktree, so an empty `.bashrc` is the agent's.
    """
    if name in (CODEX_MARKER, ".codex/"):
        return [path.name for path in (worktree / ".codex").glob("*")] == [".gitignore"]
    return ".claude/" in name and any(folder in f"/{name}/" for folder in (_STAGING, _CHECKOUTS))


def may_hold_work(name: str) -> bool:
    """Whether a placeholder must be kept, although it never lands."""
    return _CHECKOUTS in f"/{name}/"
