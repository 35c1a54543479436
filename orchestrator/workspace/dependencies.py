"""Keeps what was installed in a workspace for as long as installing again would give the same."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orchestrator.model.preparation import Preparation
from orchestrator.model.surface import outside
from orchestrator.system import trees
from orchestrator.system.files import read_json, write_json
from orchestrator.system.git import GitBusy, GitError
from orchestrator.workspace import objects
from orchestrator.workspace.build_output import hide_from_git, is_built_from_source, is_environment
from orchestrator.workspace.checkout import Checkout
from orchestrator.workspace.dependency_files import any_decides

# It maps each path to what shows a change of it. A folder has only its mode.
Listing = dict[str, list[int]]
# These leave all that they do in the workspace, or in a cache that any workspace may use.
_SELF_CONTAINED = re.compile(
    r"\s*($|(cd|npm|pnpm|yarn|bun|uv|composer"
    r"|python[\d.]* -m venv|[\w.]+/bin/(pip|python)3?)(\s|$))"
)


class Installation(NamedTuple):
    commands: list[str | None]
    # They ran on this tree, and left these paths outside it.
    tree: str
    paths: list[str]


class Dependencies:
    def __init__(self, checkout: Checkout, preparation: Preparation) -> None:
        self._checkout, self._root, self._preparation = checkout, checkout.path, preparation
        self._commands = [preparation.install, preparation.setup, preparation.workdir]
        self._record = checkout.state / "installed.json"
        self._listing = checkout.state / "installed-files.json"

    def fit(self, tree: str) -> Installation | None:
        """Return what was installed, unless `tree` may need something else."""
        stored = read_json(self._record)
        if stored is None or (known := Installation(**stored)).commands != self._commands:
            return None
        try:
            changes = objects.changes(self._checkout.git, known.tree, tree)
        except GitBusy:
            raise
        except GitError:
            return None
        if any(objects.GITLINK in (each.old.mode, each.new.mode) for each in changes):
            return None
        return None if any_decides((each.path for each in changes), self._preparation) else known

    def paths(self) -> list[str]:
        return list((read_json(self._record) or {}).get("paths", ()))

    def are_intact(self, tree: str) -> bool:
        known = self.fit(tree)
        return known is not None and self._additions(known) is not None

    def restore(self, tree: str, untracked: Collection[str]) -> list[str]:
        """Return the paths that may stay for `tree`, and remove what was added to them since."""
        known = self.fit(tree)
        added = self._additions(known) if known and set(known.paths) <= set(untracked) else None
        if known is None or added is None:
            self.forget()
            return []
        for name in sorted(added, reverse=True):
            trees.remove(self._root / name)
        return known.paths

    def _additions(self, known: Installation) -> set[str] | None:
        """Return None if a file that was installed has been changed or removed."""
        with suppress(OSError):
            then, now = read_json(self._listing), _listing(self._root, known.paths)
            if then is not None and then.items() <= now.items():
                return set(now).difference(then)
        return None

    def forget(self) -> None:
        self._checkout.git.check()
        self._record.unlink(missing_ok=True)

    def begin(self, step: str, tree: str) -> Callable[[], None]:
        """Return what to call once `install` or `setup`, which is about to run, has succeeded."""
        if step == "setup":
            return partial(self._note_setup, tree)
        earlier = self.paths()
        self.forget()
        return partial(self._note_install, tree, set(self._untracked()).difference(earlier))

    def _note_install(self, tree: str, before: Collection[str]) -> None:
        made = self._untracked()
        made = [name for name in made if name not in before or is_environment(self._root / name)]
        # Submodules are cleaned for each tree.
        if not any(inner.untracked() for inner, _ in self._checkout.submodules()):
            self._note(tree, made)

    def _note_setup(self, tree: str) -> None:
        """Add the dependencies that `setup` has installed. It makes all else anew."""
        known = self.fit(tree)
        if self._preparation.install and not known:
            return
        paths = known.paths if known else []
        others = (name for name in self._untracked() if name not in paths)
        new = [
            n for n in others if trees.is_folder(self._root / n) and is_environment(self._root / n)
        ]
        # What it has only added is removed before it runs again, so that nothing of it goes stale.
        if new or not known or self._additions(known) is None:
            self._note(tree, [*paths, *new])

    def seed(self, tree: str, others: Iterable["Dependencies"]) -> None:
        """Copy from the first of the others that has what `install` would give, and can move."""
        steps = re.split(r"[;&|()\n]+", self._preparation.install or "none")
        for other in others if all(map(_SELF_CONTAINED.match, steps)) else ():
            if (known := other.fit(tree)) is None:
                continue
            if any(os.path.lexists(self._root / name) for name in known.paths):
                continue
            if any(trees.behind_link(self._root, name) for name in known.paths):
                continue
            with suppress(OSError):
                # The other is in use, so it is compared afterwards.
                listing = read_json(other._listing) or {}
                if _copy(other._root, self._root, listing) and (
                    listing.items() <= _listing(other._root, known.paths).items()
                ):
                    self._note(tree, known.paths)
                    return
            self.remove(known)

    def remove(self, installation: Installation) -> None:
        self.forget()
        for name in installation.paths:
            if not trees.behind_link(self._root, name):
                trees.remove(self._root / name)

    def _untracked(self) -> list[str]:
        names = outside(self._checkout.untracked(), self._preparation.copied)
        return [name for name in names if os.path.basename(name) != "__pycache__"]

    def _note(self, tree: str, paths: list[str]) -> None:
        self.forget()
        paths = list(dict.fromkeys(paths))
        with suppress(OSError):
            with self._checkout.git.guard():
                for name in paths:
                    hide_from_git(self._root / name)
            if not any(is_built_from_source(self._root / name, self._root) for name in paths):
                listing = _listing(self._root, paths)
                with self._checkout.git.guard():
                    write_json(self._listing, listing)
                    write_json(self._record, Installation(self._commands, tree, paths)._asdict())


def _listing(root: Path, paths: Iterable[str]) -> Listing:
    return dict(entry for name in paths for entry in _entries(str(root), name))


def _entries(root: str, name: str) -> Iterator[tuple[str, list[int]]]:
    status = os.lstat(path := f"{root}/{name}")
    if not stat.S_ISDIR(status.st_mode):
        # A file that is linked from a package cache gets a new ctime with each further link.
        changed = status.st_ctime_ns if status.st_nlink == 1 else status.st_mtime_ns
        yield name, [status.st_mode, status.st_size, changed]
        return
    yield name, [status.st_mode]
    for inner in os.listdir(path):
        if inner != "__pycache__":
            yield from _entries(root, f"{name}/{inner}")


def _copy(source: Path, target: Path, listing: Listing) -> bool:
    """Copy the files, with their new place in each text. Return False if a binary names the old."""
    old, new = os.fsencode(source), os.fsencode(target)
    if not re.fullmatch(rb"[\w/.@+-]+", old + new):
        # Such a path is spelled in too many ways to be found.
        return False
    for name, (mode, *_) in listing.items():
        theirs, ours = f"{source}/{name}", f"{target}/{name}"
        if stat.S_ISDIR(mode):
            os.mkdir(ours)
        elif stat.S_ISLNK(mode):
            os.symlink(os.fsencode(os.readlink(theirs)).replace(old, new), ours)
        elif stat.S_ISREG(mode):
            # It does not wait, in case a pipe has taken the file's place.
            with open(os.open(theirs, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                content = file.read() or b""
            if old in content and b"\0" in content:
                return False
            with open(ours, "xb") as copy:
                copy.write(content.replace(old, new))
            shutil.copystat(theirs, ours)
    return True
