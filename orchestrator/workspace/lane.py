"""A lane's workspace, and which of its files are the agent's work.

`setup`, `teardown` and the lead change files there too. So a record says what the work was when
the files were last seen, and the work now is that with every change made since.
"""

import filecmp
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from orchestrator.system import trees
from orchestrator.system.files import read_json, write_json
from orchestrator.text import listed
from orchestrator.workspace import objects
from orchestrator.workspace.checkout import Checkout
from orchestrator.workspace.checks import beside
from orchestrator.workspace.objects import ABSENT
from orchestrator.workspace.source import Source

Files = dict[str, list[int]]


class WorkRecord(NamedTuple):
    work: str
    # The tree of the files at that time. None while something other than the agent changes them.
    seen: str | None
    # The files outside the work: those that the agent did not make, and those that it did.
    not_own: Files
    own: Files


class LaneWorkspace:
    def __init__(self, source: Source, path: Path, copied: Collection[str]) -> None:
        self.path, self._copied, self._git = path, copied, source.git
        self.checkout = Checkout(source, path, beside(path, "index"))
        self._record_file = self.checkout.state / "record.json"

    @property
    def exists(self) -> bool:
        return trees.is_folder(self.path) and self.checkout.index.exists()

    def work(self) -> str:
        """The tree of the agent's work."""
        record = self._record()
        if record and record.seen is None:
            return record.work
        files = self.checkout.snapshot(self._copied)
        if record is None or record.seen == record.work:
            return files
        assert record.seen is not None
        return self._with_changes(record.work, record.seen, files)

    def disown_changes(self, work: str | None = None) -> None:
        """What changes from now until `own_changes` is no work. `work` is the work until then."""
        record, work = self._record(), work or self.work()
        if record and record.seen is None:
            self._save(record._replace(work=work))
        else:
            self._save(WorkRecord(work, None, {}, self._own_files(work, record)))

    def own_changes(self) -> None:
        """From now on, what changes is the agent's doing."""
        if (record := self._record()) and record.seen is None:
            outside = self.checkout.files_outside(record.work).items()
            not_own = {name: stamp for name, stamp in outside if record.own.get(name) != stamp}
            self._save(WorkRecord(record.work, self.checkout.snapshot(self._copied), not_own, {}))

    def files_outside(self, work: str, checked: Path | None = None) -> list[str]:
        """What the agent made that is not in `work`, nor in the workspace `checked` just so."""
        own = self._own_files(work, self._record())
        return sorted(name for name in own if not (checked and self._is_in(checked, name)))

    def side_work(self, work: str) -> str | None:
        """What git holds here that no tree of this repository can."""
        if kept_by_git := self.checkout.own_git.side_work():
            return f"its own repository has {listed(kept_by_git)}"
        changed = [inner.path for inner, _ in self.checkout.submodules() if has_changes(inner)]
        folders = [*changed, *self.checkout.unfilled_submodules(work)]
        names = listed(str(folder.relative_to(self.path)) for folder in folders)
        return f"what it has in the submodule {names} is nowhere else" if names else None

    def _with_changes(self, work: str, seen: str, files: str) -> str:
        by_agent = objects.changes(self._git, seen, files)
        by_others = {each.path: each for each in objects.changes(self._git, work, seen)}
        entries = {change.path: change.new for change in by_agent}
        kept = {path for path, entry in entries.items() if entry.mode != ABSENT}
        if both := {path for path in kept & by_others.keys() if by_others[path].old.mode != ABSENT}:
            # Where their lines can be told apart, only the agent's are taken.
            merged = objects.merge(self._git, seen, work, files, ("work", "files"))
            clean = {each.path: each.new for each in objects.changes(self._git, files, merged.tree)}
            entries |= {p: clean[p] for p in clean.keys() & both if p not in merged.conflicts}
        return objects.edited(self._git, work, entries.items(), self.checkout.state)

    def _own_files(self, work: str, record: WorkRecord | None) -> Files:
        outside = self.checkout.files_outside(work)
        if record and record.seen is None:
            return {name: stamp for name, stamp in outside.items() if name in record.own}
        not_own = record.not_own if record else {}
        return {name: stamp for name, stamp in outside.items() if not_own.get(name) != stamp}

    def _is_in(self, workspace: Path, name: str) -> bool:
        ours, theirs = self.path / name, workspace / name
        if ours.is_symlink() or theirs.is_symlink():
            return (
                ours.is_symlink() and theirs.is_symlink() and ours.readlink() == theirs.readlink()
            )
        readable = os.access(ours, os.R_OK) and os.access(theirs, os.R_OK)
        return readable and filecmp.cmp(ours, theirs, shallow=False)

    def _record(self) -> WorkRecord | None:
        stored = read_json(self._record_file)
        return WorkRecord(**stored) if stored else None

    def _save(self, record: WorkRecord) -> None:
        with self._git.guard():
            write_json(self._record_file, record._asdict())


def has_changes(submodule: Checkout) -> bool:
    """Whether it holds anything that its own repository lacks."""
    git, head = submodule.source.git, submodule.own_git.head()
    tree = head and git.ask("rev-parse", "--verify", "--quiet", f"{head}^{{tree}}")
    if not tree or submodule.snapshot() != tree or submodule.files_outside(tree):
        return True
    inner = (has_changes(each) for each, _ in submodule.submodules())
    return bool(submodule.own_git.side_work()) or any(inner)
