"""A developer's checkout in the middle of other work, and whether anything has touched it."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from benchmarks.replay.history import History
from orchestrator.system.git import Git

_IN_GIT = ("HEAD", "index", "config", "config.worktree", "hooks", "info", "logs/refs/stash")


def make_checkout(history: History, folder: Path) -> Git:
    """It is fetched, not cloned, so it has no object of a later commit."""
    folder.mkdir(parents=True)
    git = Git(folder)
    objects = history.git("rev-parse", "--show-object-format")
    git("init", "--quiet", "--initial-branch=main", f"--object-format={objects}")
    git("config", "user.name", "Developer")
    git("config", "user.email", "developer@localhost")
    git("fetch", "--quiet", "--no-tags", "--update-shallow", str(history.git.folder), history.base)
    git("reset", "--quiet", "--hard", history.base)
    git("branch", "side-work", git("commit-tree", "-p", "HEAD", "-m", "Side work", "HEAD^{tree}"))
    notes = folder / "developer-notes.txt"
    notes.write_text("stashed\n")
    git("add", "--force", notes.name)
    git("stash", "--quiet")
    notes.write_text("staged\n")
    git("add", "--force", notes.name)
    notes.write_text("staged, and changed again\n")
    (folder / "developer-untracked.txt").write_text("untracked\n")
    return git


def belongings(git: Git, branch: str) -> dict[str, str]:
    """A digest of each thing that is the developer's, by name. `branch` is the plan's."""
    tops = [each for each in git.folder.iterdir() if each.name not in (".git", ".dwp")]
    tops += [git.folder / ".git" / name for name in _IN_GIT]
    found = {
        str(path.relative_to(git.folder)): _digest(path) for top in tops for path in _walk(top)
    }
    for line in git("for-each-ref", "--format=%(refname) %(objectname)").splitlines():
        name, commit = line.split()
        if name != f"refs/heads/{branch}" and not name.startswith("refs/swarmlead/"):
            found[name] = commit
    return found


def differences(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return sorted({name for name, _ in before.items() ^ after.items()})


def _walk(path: Path) -> Iterator[Path]:
    if os.path.lexists(path):
        yield path
    if path.is_dir() and not path.is_symlink():
        for child in path.iterdir():
            yield from _walk(child)


def _digest(path: Path) -> str:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"link {os.readlink(path)}"
    content = path.read_bytes() if stat.S_ISREG(mode) else b""
    return f"{mode:o} {hashlib.sha256(content).hexdigest()}"
