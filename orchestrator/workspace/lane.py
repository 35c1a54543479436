"""A lane's workspace, and which of its files are the agent's work.

`setup`, `teardown` and the lead change files there too. So a record says what the work was when
the files were last seen, and the work now is that with every change made since.

What `setup` changes only because of the work, such as a lock file, becomes work too once the agent
writes, stages or commits it.
"""

import filecmp
import os
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from orchestrator.model.preparation import Preparation
from orchestrator.system import trees
from orchestrator.system.files import read_json, write_json
from orchestrator.text import listed
from orchestrator.workspace import objects, warmth
from orchestrator.workspace.checkout import Checkout
from orchestrator.workspace.checks import SetupChanges, beside
from orchestrator.workspace.objects import ABSENT, TreeChange
from orchestrator.workspace.source import Source

Files = dict[str, list[int]]


class WorkRecord(NamedTuple):
    work: str
    # This is the tree of the files then. It is None while something else changes them.
    seen: str | None
    # These files are outside the work: those that the agent did not make, and those it did.
    not_own: Files
    own: Files
    # These paths differ from the work because `setup` changed them. Each has its stamp.
    by_setup: Files = {}  # noqa: RUF012
    # While `seen` is None, these are the tree before that, and whether `setup` is running.
    before: str | None = None
    in_setup: bool = False


class LaneWorkspace:
    def __init__(self, source: Source, path: Path, copied: Collection[str]) -> None:
        self.path, self._copied, self._git = path, copied, source.git
        self.checkout = Checkout(source, path, beside(path, "index"))
        self._record_file = self.checkout.state / "record.json"
        self._start_file = self.checkout.state / "start.json"
        self._setup_changes = SetupChanges(source)
        self._used = _used_mark(path)

    @property
    def exists(self) -> bool:
        return trees.is_folder(self.path) and self.checkout.index.exists()

    def work(self) -> str:
        """Return the tree of the agent's work."""
        record = self._record()
        if record and record.seen is None:
            return record.work
        return self._work_in(self.checkout.snapshot(self._copied), record)

    def switch(self, tree: str, preparation: Preparation) -> list[str] | None:
        """Check out `tree`. A folder that is new to the task is cleared, as `warmth.clear` says."""
        is_new = self._used.exists() or not os.path.lexists(self.path)
        self.checkout.switch(tree)
        if not is_new:
            return None
        for path in (self._record_file, self._start_file, self.checkout.own_git.folder):
            trees.remove(path)
        kept = warmth.clear(self.checkout, tree, preparation, beside(self.path, "tmp"), cold=False)
        self._used.unlink(missing_ok=True)
        return kept

    def starts_from(self, tree: str, changed: list[str] | None) -> None:
        """Note the tree that the work builds on, and what `setup` was last seen to change alone."""
        with self._git.guard():
            write_json(self._start_file, {"tree": tree, "changed": changed})

    def disown_changes(self, work: str | None = None, *, for_setup: bool = True) -> None:
        """Count no change as work until `own_changes`. `work` is the work until then.

        Without `for_setup`, the agent cannot make it work by staging it either.
        """
        record = self._record()
        if record and record.seen is None:
            in_setup = record.in_setup and for_setup
            self._save(record._replace(work=work or record.work, in_setup=in_setup))
            return
        before = None if work else self.checkout.snapshot(self._copied)
        work = work or self._work_in(before or "", record)
        own, by_setup = self._own_files(work, record), record.by_setup if record else {}
        self._save(WorkRecord(work, None, {}, own, by_setup, before, for_setup))

    def own_changes(self) -> None:
        """Count what changes from now on as the agent's work."""
        if (record := self._record()) and record.seen is None:
            outside = self.checkout.files_outside(record.work, self._copied).items()
            not_own = {name: stamp for name, stamp in outside if record.own.get(name) != stamp}
            seen = self.checkout.snapshot(self._copied)
            by_setup = self._left_by_setup(record, seen)
            self._save(WorkRecord(record.work, seen, not_own, {}, by_setup))

    def files_outside(self, work: str, checked: Path | None = None) -> list[str]:
        """Return the agent's files that are neither in `work` nor the same in `checked`."""
        own = self._own_files(work, self._record())
        return sorted(name for name in own if not (checked and self.is_same_in(checked, name)))

    def side_work(self, work: str) -> str | None:
        """Describe what the workspace's git holds that cannot land, such as a stash."""
        if kept_by_git := self.checkout.own_git.side_work():
            return f"its own repository has {listed(kept_by_git)}"
        names = listed(self._changed_submodules(work))
        return f"what it has in the submodule {names} is nowhere else" if names else None

    def unseen_by_checks(self, work_tree: str, checked_path: Path) -> str:
        """Return a clause about files that the agent has and the checks do not, if any."""
        if not self.exists:
            return ""
        clause = ""
        if ignored := self.files_outside(work_tree, checked_path):
            clause += f"; gates do not see what git ignores: {listed(ignored)}"
        if submodules := self._changed_submodules(work_tree):
            clause += (
                f"; gates do not see the changes in the submodule {listed(submodules)}, because a "
                "submodule lands only as a commit that its own repository has"
            )
        return clause

    def is_same_in(self, workspace: Path, name: str) -> bool:
        ours, theirs = self.path / name, workspace / name
        if ours.is_symlink() or theirs.is_symlink():
            both = ours.is_symlink() and theirs.is_symlink()
            return both and ours.readlink() == theirs.readlink()
        readable = os.access(ours, os.R_OK) and os.access(theirs, os.R_OK)
        return readable and filecmp.cmp(ours, theirs, shallow=False)

    def _changed_submodules(self, work: str) -> list[str]:
        changed = [inner.path for inner, _ in self.checkout.submodules() if has_changes(inner)]
        folders = [*changed, *self.checkout.unfilled_submodules(work)]
        return [str(folder.relative_to(self.path)) for folder in folders]

    def _work_in(self, files: str, record: WorkRecord | None) -> str:
        if record is None or record.seen == record.work:
            return files
        assert record.seen is not None
        return self._with_changes(record, record.seen, files)

    def _with_changes(self, record: WorkRecord, seen: str, files: str) -> str:
        work = record.work
        by_agent = objects.changes(self._git, seen, files)
        by_others = {each.path: each for each in objects.changes(self._git, work, seen)}
        entries = {change.path: change.new for change in by_agent}
        kept = {path for path, entry in entries.items() if entry.mode != ABSENT}
        if included := self.checkout.included:
            # These take the place of the files that the agent was shown, so they are taken whole.
            kept = {path for path in kept if not path.startswith(included)}
        if both := {path for path in kept & by_others.keys() if by_others[path].old.mode != ABSENT}:
            # Where their lines can be told apart, only the agent's are taken.
            merged = objects.merge(self._git, seen, work, files, ("work", "files"))
            clean = {each.path: each.new for each in objects.changes(self._git, files, merged.tree)}
            entries |= {p: clean[p] for p in clean.keys() & both if p not in merged.conflicts}
        by_setup = [by_others[path] for path in record.by_setup if path in by_others]
        whole = {each.path: each.new for each in (*by_setup, *by_agent)}
        entries |= {path: whole[path] for path in self._adopted(record, by_setup)}
        return objects.edited(self._git, work, entries.items(), self.checkout.state)

    def _adopted(self, record: WorkRecord, by_setup: list[TreeChange]) -> list[str]:
        """Return the changes of `setup` that the work caused and the agent has taken up."""
        if not (caused := self._caused_by_work(record.work, by_setup)):
            return []
        staged = self.checkout.staged()

        def is_taken_up(change: TreeChange) -> bool:
            if self.checkout.stamp(change.path) != record.by_setup[change.path]:
                return True
            wanted = None if change.new.mode == ABSENT else change.new
            return staged is not None and staged.get(change.path) == wanted

        return [change.path for change in caused if is_taken_up(change)]

    def _caused_by_work(self, work: str, by_setup: list[TreeChange]) -> list[TreeChange]:
        """Return the changes that `setup` makes only with the work, or none if that is unknown."""
        if not by_setup or (usual := self._changed_without_work()) is None:
            return []
        paths = set(usual)
        if not (by_setup := [change for change in by_setup if change.path not in paths]):
            return []
        # In a folder that only `setup` fills, the names may differ from run to run.
        folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents[:-1]}
        folders -= set(self._git.names("ls-tree", "-r", "-d", "-z", "--name-only", work))
        return [c for c in by_setup if folders.isdisjoint(map(str, PurePosixPath(c.path).parents))]

    def _changed_without_work(self) -> list[str] | None:
        start = read_json(self._start_file)
        known = self._setup_changes.on(start["tree"]) if start else None
        return start["changed"] if start and known is None else known

    def _left_by_setup(self, record: WorkRecord, seen: str) -> Files:
        differing = objects.changes(self._git, record.work, seen)
        start = read_json(self._start_file)
        if record.in_setup and start and start["tree"] == record.work:
            self._setup_changes.note(record.work, (change.path for change in differing))
        new = {change.path for change in objects.changes(self._git, record.before or seen, seen)}
        paths = record.by_setup.keys() | new if record.in_setup else record.by_setup.keys() - new
        paths -= set(self._changed_without_work() or ())
        return {c.path: self.checkout.stamp(c.path) for c in differing if c.path in paths}

    def _own_files(self, work: str, record: WorkRecord | None) -> Files:
        outside = self.checkout.files_outside(work, self._copied)
        if record and record.seen is None:
            return {name: stamp for name, stamp in outside.items() if name in record.own}
        not_own = record.not_own if record else {}
        return {name: stamp for name, stamp in outside.items() if not_own.get(name) != stamp}

    def _record(self) -> WorkRecord | None:
        stored = read_json(self._record_file)
        return WorkRecord(**stored) if stored else None

    def _save(self, record: WorkRecord) -> None:
        with self._git.guard():
            write_json(self._record_file, record._asdict())


def mark_as_used(folder: Path) -> None:
    """Note that the files in this folder are no work of the task that gets it next."""
    write_json(_used_mark(folder), True)


def _used_mark(folder: Path) -> Path:
    return beside(folder, "index") / "used"


def has_changes(submodule: Checkout) -> bool:
    """Return whether a submodule holds anything that its own repository lacks."""
    git, head = submodule.source.git, submodule.own_git.head()
    tree = head and git.ask("rev-parse", "--verify", "--quiet", f"{head}^{{tree}}")
    if not tree or submodule.snapshot() != tree or submodule.files_outside(tree):
        return True
    inner = (has_changes(each) for each, _ in submodule.submodules())
    return bool(submodule.own_git.side_work()) or any(inner)
