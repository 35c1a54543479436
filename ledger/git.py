"""Asks git about the folder that we name, without changing its index."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from ledger.errors import LedgerError

# A hook or a parent git command sets these, and they would win over the folder we name.
_REPOSITORY_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_REPLACE_REF_BASE",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
# These change what a path means, and which file `git config` reads.
_REPOSITORY_VARIABLES |= {"GIT_CONFIG"} | {
    f"GIT_{kind}_PATHSPECS" for kind in ("GLOB", "ICASE", "LITERAL", "NOGLOB")
}


def without_git_location(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in _REPOSITORY_VARIABLES}


def git(tree: Path, *arguments: str, timeout: float | None = None) -> str:
    """Return what git prints, or raise LedgerError."""
    try:
        result = subprocess.run(
            # With a file monitor configured, `status` would leave a daemon behind.
            ["git", "--no-optional-locks", "-C", tree, "-c", "core.fsmonitor=", *arguments],
            env=without_git_location(os.environ),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LedgerError(f"cannot run git: {error}") from error
    if result.returncode:
        raise LedgerError(f"git failed in {tree}: {os.fsdecode(result.stderr).strip()}")
    return os.fsdecode(result.stdout)
