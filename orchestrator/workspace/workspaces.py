"""The workspaces of a plan's tasks, and the checkpoints that outlive them.

A checkpoint is one commit: the task's work, on the commit of the plan's branch that it builds on.
Its message lists what `setup` changes without the work, for a workspace that is made from it.
"""

import json
import math
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import CommandError
from orchestrator.model.preparation import Preparation
from orchestrator.model.shared_files import is_shared, lock_command
from orchestrator.model.surface import outside
from orchestrator.plan.layout import Layout
from orchestrator.system import trees
from orchestrator.system.files import write_file
from orchestrator.system.git import Git
from orchestrator.text import listed
from orchestrator.workspace import linked_worktrees, objects
from orchestrator.workspace.checkout import Checkout
from orchestrator.workspace.checks import CheckWorkspace, SetupChanges, beside
from orchestrator.workspace.dependencies import Dependencies
from orchestrator.workspace.lane import LaneWorkspace, has_changes, mark_as_used
from orchestrator.workspace.objects import GITLINK, MergedTree, TreeChange, TreeEntry
from orchestrator.workspace.plan_copy import PlanCopy
from orchestrator.workspace.pool import LanePool, is_opened
from orchestrator.workspace.source import MissingCommit, Source, copy_into, real_names

_SETUP_TRAILER = "\n\nSetup-Changes: "
_FRESH_SECONDS = 0.5


class Checkpoint(NamedTuple):
    commit: str
    tree: str
    start: str


class Workspaces:
    def __init__(
        self,
        layout: Layout,
        git: Git,
        preparation: Preparation,
        move_refs: Callable[..., None],
        warn: Callable[[str], None],
    ) -> None:
        """`move_refs` takes lines for one `update-ref` transaction."""
        self._layout, self._move_refs, self._warn = layout, move_refs, warn
        self.git = git.with_author()
        self.source = Source(self.git, layout.submodules, layout.base)
        self.prepare_by(preparation)
        self._pool, self._scratch = LanePool(layout), layout.home / "scratch"
        self.plan_copy = PlanCopy(layout, self.git)
        self._trees: dict[str, str] = {}
        self._handed_in: dict[str, float] = {}
        self._locks: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)

    def prepare_by(self, preparation: Preparation) -> None:
        self.copied = real_names(self._layout.repo, preparation.copied)
        self.preparation = preparation._replace(copied=self.copied)

    def head(self) -> str:
        if commit := self.git.commit_of(f"refs/heads/{self._layout.branch}"):
            return commit
        raise CommandError(f"the branch {self._layout.branch} is gone; restore it")

    def land(self, task: str, commit: str, base: str) -> None:
        """Move the plan's branch from `base` to `commit`. It fails if the branch is elsewhere."""
        if commit != base:
            updates = [f"update refs/heads/{self._layout.branch} {commit} {base}"]
            if (note := self._read(self._ref("merged", task))) and note.start == commit:
                updates.append(f"update {self._ref('landed', task)} {note.commit}")
            self._move_refs(*updates)

    def fetch_branch(self) -> None:
        """Take over what others have added to the plan's branch on other machines."""

    def git_status(self, task: str, work: Checkpoint) -> tuple[str, list[TreeChange], bool]:
        """Return the lane's HEAD, its uncommitted changes, and whether other machines have it.

        A real `git status` there would run the lane's configuration.
        """
        own_git = self.lane(task).checkout.own_git
        head = own_git.head() or work.start
        return head, objects.changes(own_git.reader(), head, work.tree), False

    def lane(self, task: str) -> LaneWorkspace:
        return LaneWorkspace(self.source, self._layout.worktree(task), self.copied)

    def for_checks(self, path: Path) -> CheckWorkspace:
        return CheckWorkspace(self.source, path, self.preparation)

    def for_review(self, task: str) -> CheckWorkspace:
        return self.for_checks(self._layout.worktree(task, review=True))

    def discard(self, workspace: CheckWorkspace) -> None:
        linked_worktrees.unlink(self.source, workspace.path)
        workspace.discard()

    def discard_checks(self, *, but_of_epoch: int | None = None) -> None:
        for path in self._layout.landing_trees.glob("epoch*"):
            if not path.name.startswith(f"epoch{but_of_epoch}-"):
                self.discard(self.for_checks(path))

    def discard_unused(self) -> None:
        """Remove the folders of the pool that no task has."""
        self._pool.drain(lambda folder: self.for_checks(folder).discard())

    def seed(self, dependencies: Dependencies, tree: str) -> None:
        """Spare a workspace its `install`, by a copy from one that no agent has been in."""
        if self.preparation.install and not dependencies.fit(tree):
            paths = self._layout.landing_trees.glob("epoch*")
            dependencies.seed(tree, (self.for_checks(path).dependencies for path in paths))

    def needs_install(self, task: str) -> bool:
        work = self.last_checkpoint(task) if self.preparation.install else None
        return bool(work and not self._dependencies(self.lane(task)).are_intact(work.tree))

    def _dependencies(self, lane: LaneWorkspace) -> Dependencies:
        return Dependencies(lane.checkout, self.preparation)

    def last_checkpoint(self, task: str) -> Checkpoint | None:
        with self._locks[task]:
            return self._read(self._layout.work_ref(task)) or self._migrate(task)

    def checkpoint(self, task: str) -> Checkpoint | None:
        """Save the task's work as it is now, also while its agent runs. None if it has none."""
        with self._locks[task]:
            last, lane = self.last_checkpoint(task), self.lane(task)
            if last is None or not lane.exists or self._behind(task).exists():
                return last
            tree = lane.work()
            return last if tree == last.tree else self._save(task, tree, last.start)

    def hand_in(self, task: str) -> None:
        """Save the work of a lane that has ended."""
        self.checkpoint(task)
        self._handed_in[task] = time.monotonic()

    def work_to_land(self, task: str) -> Checkpoint | None:
        """Return the task's work. Its files are not read again if they have just been handed in."""
        is_fresh = time.monotonic() - self._handed_in.pop(task, -math.inf) < _FRESH_SECONDS
        return self.last_checkpoint(task) if is_fresh else self.checkpoint(task)

    def has_work(self, task: str) -> bool:
        work = self.checkpoint(task)
        return bool(work and work.tree != self.tree_of(work.start))

    def ensure(self, task: str) -> None:
        """Have the task's workspace ready for an agent. None may be running there."""
        with self._locks[task]:
            work, behind = self.last_checkpoint(task), self._behind(task)
            if work is None:
                head = self.head()
                work = self._save(task, self.tree_of(head), head)

            def before_reuse(folder: Path) -> None:
                write_file(behind, "")
                mark_as_used(folder)

            with self.git.guard():
                self._pool.lend(task, before_reuse)
            lane = self.lane(task)
            if not lane.exists and not behind.exists() and lane.path.exists():
                self.set_aside(task, lane.path, "its workspace was damaged")
            if behind.exists() or not lane.exists:
                self._check_out(task, work)
            elif not lane.checkout.own_git.is_ours:
                self._check_out(task, self._fall_behind(task))
            else:
                # Only a git that was killed with its agent can have left this.
                trees.remove(lane.checkout.own_git.folder / "index.lock")

    def show_plan(self, task: str) -> None:
        """Give the task's workspace the plan's folder as it is now. What the task wrote stays."""
        with self._locks[task]:
            lane, work = self.lane(task), self.checkpoint(task)
            assert work is not None
            landed = self._landed_part(task, work, self.head())
            own = self.plan_copy.new_among(task, objects.changes(self.git, landed, work.tree))
            lane.checkout.include(self.plan_copy.folder)
            with self.not_work(task):
                self.plan_copy.show(lane.path, but=own)

    def catch_up(self, task: str) -> list[str]:
        """Move the work onto the head of the plan's branch, and return the files that conflict."""
        with self._locks[task]:
            work, head = self.checkpoint(task), self.head()
            if work is None or work.start == head:
                return []
            merged = self.merge(task, work, head)
            self._fall_behind(task)
            self._save(task, merged.tree, head)
            return merged.conflicts

    def start_from(self, task: str, tree: str, start: str) -> Checkpoint:
        """Make `tree` the work of a task that has none yet."""
        with self._locks[task]:
            self._fall_behind(task)
            return self._save(task, tree, start)

    def move_to(self, task: str, commit: str | None) -> None:
        """Replace the work with a checkpoint from elsewhere, or with none. Ignored files stay."""
        with self._locks[task]:
            self._fall_behind(task)
            commit = commit or self.head()
            text = self.git("cat-file", "commit", commit).partition(_SETUP_TRAILER)[0]
            if text.endswith(f"\n\n{_subject(task)}"):
                self._move_refs(f"update {self._layout.work_ref(task)} {commit}")
            else:
                # This is the branch's head, or work that version 0.1 pushed with its history.
                start = self.git("merge-base", self.head(), commit)
                self._save(task, self.tree_of(commit), start)
            if self.lane(task).exists:
                self.ensure(task)

    @contextmanager
    def not_work(self, task: str) -> Iterator[None]:
        """Keep whatever changes in the task's workspace during this block from landing."""
        if not (lane := self.lane(task)).exists:
            yield
            return
        lane.disown_changes(for_setup=False)
        try:
            yield
        finally:
            lane.own_changes()

    def merge(self, task: str, work: Checkpoint, head: str) -> MergedTree:
        labels = (self._layout.task_branch(task), self._layout.branch)
        base = self._landed_part(task, work, head)
        merged = objects.merge(self.git, base, work.tree, self.tree_of(head), labels)
        # The branch never gets these, so to git it has deleted them.
        conflicts = [name for name in merged.conflicts if not self.plan_copy.name_in(name)]
        merged, shared = merged._replace(conflicts=conflicts), self.preparation.shared
        joined = [n for n in merged.conflicts if is_shared(n, shared) and not lock_command(n)]
        return self.resolve(task, work, head, merged, joined, "--union") if joined else merged

    def resolve(
        self, task: str, work: Checkpoint, head: str, merged: MergedTree, paths: list[str], how: str
    ) -> MergedTree:
        """Resolve the conflicts in these files by an option of `git merge-file`. `head` is ours."""
        sides, scratch = (head, self._landed_part(task, work, head), work.tree), self._scratch
        found = {path: objects.merge_file(self.git, path, sides, how, scratch) for path in paths}
        entries = {path: entry for path, entry in found.items() if entry}
        tree = self.with_entries(merged.tree, entries.items())
        return MergedTree(tree, [path for path in merged.conflicts if path not in entries])

    def edited(self, tree: str, undone: Collection[TreeChange]) -> str:
        return self.with_entries(tree, ((change.path, change.old) for change in undone))

    def with_entries(self, tree: str, entries: Iterable[tuple[str, TreeEntry]]) -> str:
        return objects.edited(self.git, tree, entries, self._scratch)

    def nested_repositories(self, tree: str, changes: Collection[TreeChange]) -> list[TreeChange]:
        """Return the new links to repositories that `.gitmodules` does not declare."""
        links = [each for each in changes if each.new.mode == GITLINK != each.old.mode]
        declared = self.source.declared_submodules(tree) if links else {}
        return [each for each in links if each.path not in declared]

    def note_merge(self, task: str, work: str, commit: str, *, landed: bool = False) -> None:
        """Remember that `commit` is this work on the plan's branch, or may become that."""
        note = self.git("commit-tree", "-m", f"{task} as merged", "-p", commit, f"{work}^{{tree}}")
        self._move_refs(f"update {self._ref('landed' if landed else 'merged', task)} {note}")

    def move_landed_part(self, task: str, commit: str | None) -> None:
        """Note that what had landed of the task is now in `commit`, or is on the branch no more."""
        if (landed := self._read(ref := self._ref("landed", task))) and commit:
            self.note_merge(task, landed.commit, commit, landed=True)
        elif landed:
            self._move_refs(f"delete {ref}")

    def remove_if_landed(
        self, task: str, made: Collection[str], checked: Path | None = None, *, force: bool = False
    ) -> str | None:
        """Take the task's workspace back, or say what it has that the plan's branch lacks.

        `made` are paths that `setup` makes, where nothing lands. With `force`, what the agent has
        there or outside git does not count.
        """
        with self._locks[task]:
            lane, work = self.lane(task), self.checkpoint(task)
            if not lane.path.exists():
                return None
            if is_opened(self._layout, task):
                return "you have it open; `clean` removes it afterwards"
            if work is None or not lane.exists:
                return "it is damaged, and may hold work"
            if self._behind(task).exists():
                self._check_out(task, work)
            landed = self._landed_part(task, work, self.head())
            changed = [change.path for change in objects.changes(self.git, landed, work.tree)]
            changed = outside(changed, [self.plan_copy.folder])
            if unlanded := outside(changed, made):
                return f"it has changes that have not landed: {listed(unlanded)}"
            if side_work := lane.side_work(work.tree):
                return side_work
            own = [name for name in changed if not (checked and lane.is_same_in(checked, name))]
            if not force and own:
                return (
                    f"it has changes in what `setup` makes, which did not land: {listed(own)}; "
                    "`clean --ignored` removes it"
                )
            if not force and (loose := lane.files_outside(work.tree, checked)):
                return f"it has files outside git: {listed(loose)}; `clean --ignored` removes it"
            if lane.path.parent == self._layout.pool:
                with self.git.guard():
                    self._pool.take_back(task, lane.path)
            else:
                # Version 0.1 gave each task a folder of its own.
                self.for_checks(lane.path).discard()
            return None

    def set_aside(self, task: str, folder: Path, why: str) -> None:
        """Move a damaged workspace aside. It is not removed, because it may hold work."""
        with self.git.guard():
            aside = tempfile.mkdtemp(prefix=f"{task}.damaged-", dir=self._layout.worktrees)
            place = Path(aside, task if folder == self._layout.worktree(task) else folder.name)
            folder.rename(place)
        self._warn(f"{task}: {why}, and is kept as {place}")

    def _fall_behind(self, task: str) -> Checkpoint:
        """Save the work, and note that from now on the checkpoint is newer than the files."""
        work, lane, behind = self.checkpoint(task), self.lane(task), self._behind(task)
        if work is None:
            return self._save(task, self.tree_of(head := self.head()), head)
        if lane.exists and not behind.exists():
            lane.disown_changes(work.tree, for_setup=False)
            lane.checkout.assume(self._without_nested(work))
            behind.touch()
        return work

    def _check_out(self, task: str, work: Checkpoint) -> None:
        lane, behind = self.lane(task), self._behind(task)
        checkout, tree = lane.checkout, self._without_nested(work)
        behind.parent.mkdir(parents=True, exist_ok=True)
        behind.touch()
        had_files = lane.exists
        if (kept := lane.switch(tree, self.preparation)) is not None:
            self.seed(dependencies := self._dependencies(lane), tree)
            had_files = bool(kept or dependencies.fit(tree))
        lane.starts_from(self.tree_of(work.start), self._setup_changes_in(work.commit))
        if side_work := checkout.own_git.side_work():
            self.set_aside(task, checkout.own_git.folder, f"its `.git` had {listed(side_work)}")
        is_empty = tree == self.tree_of(work.start)
        checkout.give_git(work.start if is_empty else work.commit, self._layout.task_branch(task))

        def fill(inner: Checkout, commit: str) -> None:
            if inner.own_git.is_ours and inner.own_git.head() == commit:
                return
            if inner.path.is_dir() and any(inner.path.iterdir()) and has_changes(inner):
                self.set_aside(task, inner.path, "a submodule had changes")
            inner.switch(commit)
            inner.give_git(commit)
            inner.fill_submodules(commit, fill)

        # The landing tells the agent of a commit that only it has.
        with suppress(MissingCommit):
            checkout.fill_submodules(tree, fill)
        if had_files or self.copied:
            lane.disown_changes(work.tree, for_setup=False)
            missing = [name for name in self.copied if not (lane.path / name).exists()]
            copy_into(self._layout.repo, missing, lane.path)
            lane.own_changes()
        behind.unlink()

    def _without_nested(self, work: Checkpoint) -> str:
        """Return the work's tree without nested repositories, whose links would hide files."""
        changes = objects.changes(self.git, self.tree_of(work.start), work.tree)
        return self.edited(work.tree, self.nested_repositories(work.tree, changes))

    def _landed_part(self, task: str, work: Checkpoint, head: str) -> str:
        """Return the tree to diff the work against, so that only what `head` lacks is merged."""
        landed, contains = self._read(self._ref("landed", task)), self.git.contains
        if landed and contains(head, landed.start) and not contains(work.start, landed.start):
            return landed.tree
        return self.tree_of(work.start)

    def _migrate(self, task: str) -> Checkpoint | None:
        lane = self.lane(task)
        old = linked_worktrees.find_work(self.source, self._layout, task, lane)
        if old is None:
            return None
        updates = []
        if old.tip:
            updates.append(f"update {self._ref('kept', f'{task}-{old.tip}')} {old.tip}")
            updates.append(f"delete refs/heads/{self._layout.task_branch(task)} {old.tip}")
        if lane.exists:
            lane.disown_changes(old.tree, for_setup=False)
            # The index is made anew, to drop the marks of a sparse checkout.
            lane.checkout.index.unlink()
            lane.checkout.assume(old.tree)
            self._behind(task).touch()
        work = self._save(task, old.tree, old.start, *updates)
        if lane.exists:
            self.ensure(task)
        linked_worktrees.unlink(self.source, lane.path)
        return work

    def _save(self, task: str, tree: str, start: str, *updates: str) -> Checkpoint:
        changed = SetupChanges(self.source).on(self.tree_of(start))
        if changed is None and (self.preparation.install or self.preparation.setup):
            changed = self._setup_changes_in(self._layout.work_ref(task))
        trailer = "" if changed is None else _SETUP_TRAILER + json.dumps(changed)
        commit = self.git("commit-tree", "-p", start, tree, stdin=f"{_subject(task)}{trailer}\n")
        self._move_refs(f"update {self._layout.work_ref(task)} {commit}", *updates)
        return Checkpoint(commit, tree, start)

    def _setup_changes_in(self, checkpoint: str) -> list[str] | None:
        text = self.git.ask("cat-file", "commit", checkpoint) or ""
        with suppress(ValueError, TypeError):
            return list(map(str, json.loads(text.partition(_SETUP_TRAILER)[2])))
        return None

    def _read(self, ref: str) -> Checkpoint | None:
        # `for-each-ref` would read the ref of every task.
        query = ("rev-list", "--ignore-missing", "--no-walk", "--no-commit-header")
        line = self.git(*query, "--format=%H %T %P", ref, "--")
        return Checkpoint(*line.split()) if line else None

    def tree_of(self, commit: str) -> str:
        if commit not in self._trees:
            self._trees[commit] = self.git("rev-parse", f"{commit}^{{tree}}")
        return self._trees[commit]

    def _behind(self, task: str) -> Path:
        """Return the file that exists while the workspace is older than its checkpoint."""
        return beside(self._layout.worktrees / f"{task}.behind", "index")

    def _ref(self, kind: str, name: str) -> str:
        return f"refs/swarmlead/{self._layout.name}/{kind}/{name}"


def _subject(task: str) -> str:
    return f"The work on {task} so far"
