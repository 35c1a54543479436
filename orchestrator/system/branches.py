"""Finds out whether a checkout is using a branch, in which case it must not be moved."""

import os
from contextlib import suppress
from pathlib import Path

from orchestrator.system.git import Git

# Where git notes the branch that a rebase or a bisection will return to, and those that
# `rebase --update-refs` will move. HEAD is detached meanwhile.
_NOTES = (
    "rebase-merge/head-name",
    "rebase-apply/head-name",
    "rebase-merge/update-refs",
    "BISECT_START",
)


def in_use_at(git: Git, branch: str) -> str | None:
    """The folder of a checkout that has `branch` checked out, or is rebasing or bisecting it."""
    ref = f"refs/heads/{branch}"
    if place := git("for-each-ref", "--format=%(worktreepath)", ref):
        return place
    common = common_folder(git)
    for own in (common, *sorted(common.glob("worktrees/*/"))):
        if any({ref, branch} & set(_lines(own / note)) for note in _NOTES):
            return _checkout_of(git, common, own)
    return None


def common_folder(git: Git) -> Path:
    """The git directory that all worktrees of the repository share."""
    return (git.folder / git("rev-parse", "--git-common-dir")).resolve()


def files_of(git: Git, branch: str) -> list[Path]:
    """Return the files of which one changes when the branch moves, for watching without git."""
    common = common_folder(git)
    return [common / "refs/heads" / branch, common / "packed-refs", common / "reftable/tables.list"]


def _checkout_of(git: Git, common: Path, own: Path) -> str:
    if own == common:
        return git("worktree", "list", "--porcelain").partition("\n")[0].removeprefix("worktree ")
    return str((own / "\n".join(_lines(own / "gitdir"))).resolve().parent)


def _lines(path: Path) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.fsdecode(path.read_bytes()).splitlines()
    return []
