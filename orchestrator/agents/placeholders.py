"""Recognises what a CLI or its sandbox leaves in a worktree."""

import os
import stat
from pathlib import Path

_CLAUDE_WRITES = ".claude/.cc-writes"
# A sandbox guards these by mounting over them, and needs something there to mount over.
_MOUNT_POINTS = frozenset(
    [
        ".agents",
        ".aws",
        ".bash_profile",
        ".bashrc",
        ".claude",
        ".codex",
        ".gitconfig",
        ".gitmodules",
        ".idea",
        ".mcp.json",
        ".profile",
        ".ripgreprc",
        ".vscode",
        ".zprofile",
        ".zshrc",
    ]
)


def is_placeholder(worktree: Path, name: str) -> bool:
    """`name` is an untracked path, as `git ls-files --others` lists it."""
    if not name.startswith(".") and "/." not in name:
        return False
    if f"/{_CLAUDE_WRITES}/" in f"/{name}/":
        return True
    if _MOUNT_POINTS.isdisjoint(name.split("/")):
        return False
    try:
        found = os.lstat(worktree / name)
    except OSError:
        # It went with the command that it was made for.
        return True
    # bubblewrap makes them empty and read-only, unlike an empty file that an agent wrote.
    return stat.S_ISREG(found.st_mode) and not found.st_size and not found.st_mode & 0o222
