"""Checks a tree out into a folder, and reads a tree back from that folder."""

import filecmp
import functools
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from orchestrator.agents.registry import is_placeholder, may_hold_work
from orchestrator.system import trees
from orchestrator.system.files import read_json, write_json
from orchestrator.system.git import Git, GitBusy, GitError, quoted_path
from orchestrator.workspace import objects
from orchestrator.workspace.build_output import is_build_output, is_disposable, is_never_source
from orchestrator.workspace.objects import GITLINK, TreeEntry
from orchestrator.workspace.private_git import PrivateGit
from orchestrator.workspace.source import MissingCommit, Source

_PLAIN_FILES = ("100644", "100755")


class Checkout:
    def __init__(self, source: Source, path: Path, state: Path) -> None:
        """`state` is a folder for the lead's index, where nothing in the checkout can write."""
        self.source, self.path, self.state = source, path, state
        self.own_git = PrivateGit(source, path)
        # It describes the files as they were checked out.
        self.index = state / "index"
        self._submodules_file = state / "submodules.json"
        self._included_file = state / "included.json"

    @property
    def git(self) -> Git:
        return self._git_with(self.index)

    def switch(self, tree: str) -> None:
        """Rewrite the tracked files that differ from `tree`. All other files stay."""
        if not trees.is_folder(self.path):
            trees.remove(self.path)
            self.path.mkdir(parents=True)
            trees.remove(self.state)
        with self._updating_index() as git:
            try:
                git("read-tree", "--reset", "-u", tree)
            except GitBusy:
                raise
            except GitError:
                trees.make_writable(self.path)
                git("read-tree", "--reset", "-u", tree)

    def assume(self, tree: str) -> None:
        """Take the files of `tree` as the tracked ones, and change none."""
        with self._updating_index() as git:
            git("read-tree", "--reset", tree)

    def accept_changes(self) -> None:
        """Have `restore` bring back the tracked files as they are now."""
        if names := self.modified():
            with self._updating_index() as git:
                self._update(git, names)

    def modified(self) -> list[str]:
        """Return the tracked files that have been changed or removed."""
        # This looks at the files on all cores, but also lists those that were only touched.
        touched = self.git("diff-files", "--name-only", "--ignore-submodules=dirty")
        return self.git.names("ls-files", "-z", "-m") if touched else []

    def restore(self) -> None:
        """Undo each change to a tracked file."""
        if self.modified():
            self.switch(self.git("write-tree"))

    def give_git(self, commit: str, branch: str | None = None) -> None:
        """Create a new `.git` for the commit whose tree has just been checked out."""
        refs = self.source.refs()
        with self.git.guard():
            self.own_git.create(commit, self.index, refs, branch)

    def fill_submodules(self, tree: str, fill: Callable[["Checkout", str], None]) -> None:
        """Call `fill` with each submodule whose commit is available, and with that commit."""
        filled, missing = {}, None
        for path, commit in self._declared_submodules(tree).items():
            try:
                inner = self._submodule(path, commit)
            except MissingCommit as error:
                inner, missing = None, error
            if inner:
                fill(inner, commit)
                filled[path] = commit
        if filled or self._submodules_file.exists():
            write_json(self._submodules_file, filled)
        if missing:
            raise missing

    def unfilled_submodules(self, tree: str) -> list[Path]:
        """Return the submodule folders that we left empty, and that someone has put files in."""
        paths = self._declared_submodules(tree).keys() - (read_json(self._submodules_file) or {})
        folders = (self.path / path for path in paths if not trees.behind_link(self.path, path))
        return [each for each in folders if trees.is_folder(each) and any(each.iterdir())]

    def submodules(self) -> Iterator[tuple["Checkout", str]]:
        """Yield the submodules that were filled, with the commit that each was given."""
        for path, commit in (read_json(self._submodules_file) or {}).items():
            if (inner := self._submodule(path, commit)) and trees.is_folder(inner.path):
                yield inner, commit

    def include(self, folder: str) -> None:
        """Have each snapshot take the files of this folder, although git ignores them."""
        write_json(self._included_file, f"{folder}/")

    @property
    def included(self) -> str | None:
        folder: str | None = read_json(self._included_file)
        return folder

    def snapshot(self, left_out: Collection[str] = ()) -> str:
        """Return the tree of the files, without what git ignores and what is plainly no work."""
        with self._copy_of_index() as (git, _):
            before = git("write-tree")
            tagged = git.names("ls-files", "-z", "-t", "-m", "-o", "--exclude-standard")
            changed = [name[2:] for name in tagged if name[0] != "?"]
            forced, untracked = self._ignored_by_the_lanes_index(git)
            if included := self.included:
                forced.update(git.names("ls-files", "-z", "-o", "--", included))
                untracked = {name for name in untracked if not name.startswith(included)}
            new = self._worth_adding([name[2:] for name in tagged if name[0] == "?"], before)
            new = [name for name in (*new, *forced) if not _is_within(name, left_out)]
            if not (changed or new or untracked):
                return before
            nested = [name.removesuffix("/") for name in new if name.endswith("/")]
            self._update(git, [*changed, *(name for name in new if not name.endswith("/"))])
            if untracked:
                git("update-index", "-z", "--force-remove", "--stdin", stdin="\0".join(untracked))
            objects.set_entries(git, ((name, self._link_to(name, before)) for name in nested))
            after = git("write-tree")
            if unchanged := list(self._only_normalised(git, before, after)):
                objects.set_entries(git, unchanged)
                return git("write-tree")
            return after

    def changed_names(self) -> tuple[str, list[str]]:
        """Return the tree that was checked out and the paths that differ, storing no file."""
        with self._copy_of_index() as (git, _):
            tree = git("write-tree")
            new = self._worth_adding(git.names("ls-files", "-z", "-o", "--exclude-standard"), tree)
            return tree, [*git.names("ls-files", "-z", "-m"), *new]

    def untracked(self) -> list[str]:
        """Return every path that was not checked out, ignored or not. A folder counts as one."""
        names = self.git.names("ls-files", "-z", "-o", "--directory")
        return [name.removesuffix("/") for name in names]

    def unignored(self) -> set[str]:
        """Return the untracked paths that git does not ignore. A new folder counts as one."""
        query = ("-z", "-o", "--exclude-standard", "--directory", "--no-empty-directory")
        return {name.removesuffix("/") for name in self.git.names("ls-files", *query)}

    def staged(self) -> dict[str, TreeEntry] | None:
        """Return the entries of the workspace's own index, if that has been written to."""
        listing = self._ask_own_index("ls-files", "-z", "--stage")
        if listing is None:
            return None
        lines = (line.partition("\t") for line in listing.split("\0") if line)
        return {path: TreeEntry(*header.split()[:2]) for header, _, path in lines}

    def stamp(self, name: str) -> list[int]:
        """Return a file's size and time, which show a write, or nothing if the file is gone."""
        with suppress(OSError):
            status = (self.path / name).lstat()
            return [status.st_size, status.st_ctime_ns]
        return []

    def files_outside(self, tree: str, copied: Collection[str] = ()) -> dict[str, list[int]]:
        """Return the files that `tree` lacks with their stamps, even ignored ones, but no builds.

        No build makes what is in `copied`, even if it has a name such as `out`.
        """
        with self._copy_of_index() as (git, _):
            git("read-tree", "--reset", tree)
            line = [self.path / name for name in git.names("ls-files", "-z", "-o", "--directory")]
        found = {}
        for path in line:
            name = str(path.relative_to(self.path))
            with suppress(FileNotFoundError):
                is_left_over = is_placeholder(self.path, name) and not may_hold_work(name)
                is_copied = _is_within(name, copied)
                if is_left_over or (is_copied and is_disposable(path)):
                    continue
                if not is_copied and is_build_output(path):
                    inner = (each for each in copied if _is_within(each, [name]))
                    line += [self.path / n for n in inner if not trees.behind_link(self.path, n)]
                elif trees.is_folder(path) and os.access(path, os.R_OK | os.X_OK):
                    line += path.iterdir()
                elif not (path.is_socket() or path.is_fifo()):
                    found[name] = self.stamp(name)
        return found

    def _declared_submodules(self, tree: str) -> dict[str, str]:
        """Return the commit of each submodule, by path."""
        declared = (self.path / ".gitmodules").exists() and self.source.declared_submodules(tree)
        listing = self.git.names("ls-tree", "-z", tree, "--", *declared) if declared else []
        entries = (line.partition("\t") for line in listing if line.startswith(GITLINK))
        return {path: header.split()[2] for header, _, path in entries}

    def _git_with(self, index: Path) -> Git:
        places = {"GIT_DIR": str(self.source.git_dir), "GIT_WORK_TREE": str(self.path)}
        git = self.source.git.with_env(**places, GIT_LITERAL_PATHSPECS="1")
        git = replace(git, folder=self.path, settings=self.source.own_filters())
        return git.with_index(index)

    @contextmanager
    def _copy_of_index(self) -> Iterator[tuple[Git, Path]]:
        with objects.draft_index(self.state) as draft:
            with suppress(FileNotFoundError):
                shutil.copy2(self.index, draft)
            yield self._git_with(draft), draft

    @contextmanager
    def _updating_index(self) -> Iterator[Git]:
        with self._copy_of_index() as (git, draft):
            yield git
            with git.guard():
                draft.replace(self.index)

    def _update(self, git: Git, names: Collection[str]) -> None:
        """Update the index without `git add`, which would use each submodule's configuration."""
        try:
            self._update_readable(git, names)
        except GitBusy:
            raise
        except GitError:
            # Their owner may have taken its own right to read them away.
            trees.make_writable(self.path)
            for path in (self.path / n for n in names if not trees.behind_link(self.path, n)):
                if path.is_file() and not path.is_symlink():
                    path.chmod(path.stat().st_mode | stat.S_IRUSR)
            self._update_readable(git, names)

    def _update_readable(self, git: Git, names: Collection[str]) -> None:
        beyond = {name for name in names if trees.behind_link(self.path, name)}
        folders = (name for name in names if trees.is_folder(self.path / name))
        gone = beyond | {name for name in folders if not os.path.lexists(self.path / name / ".git")}
        for flags, some in (
            (["--force-remove"], gone),
            (["--add", "--remove", "--replace"], [name for name in names if name not in gone]),
        ):
            if some:
                git("update-index", "-z", *flags, "--stdin", stdin="\0".join(some))

    def _worth_adding(self, names: list[str], tree: str) -> list[str]:
        @functools.cache
        def is_a_tools(folder: PurePosixPath) -> bool:
            if not folder.name:
                return False
            if is_a_tools(folder.parent):
                return True
            # Some repositories do commit their dependencies.
            never = is_never_source(self.path / folder)
            return never and not self.git("ls-tree", tree, "--", str(folder))

        own = (name for name in names if not is_a_tools(PurePosixPath(name).parent))
        return [name for name in own if not is_placeholder(self.path, name)]

    def _ignored_by_the_lanes_index(self, git: Git) -> tuple[set[str], set[str]]:
        """Return the ignored files added with `git add --force`, and those taken out of git."""
        query = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        if (listing := self._ask_own_index(*query)) is None:
            return set(), set()
        theirs, ours = set(filter(None, listing.split("\0"))), set(git.names(*query))
        return theirs - ours, ours - theirs

    def _ask_own_index(self, *query: str) -> str | None:
        """Query the workspace's own index. Return None if it is unchanged or unreadable."""
        content = self.own_git.read("index") if self.own_git.is_ours else None
        if content is None or content == self.index.read_bytes():
            return None
        with objects.draft_index(self.state) as copy:
            copy.write_bytes(content)
            return self._git_with(copy).ask(*query)

    def _link_to(self, name: str, stand_in: str) -> TreeEntry:
        """Return the entry for a nested repository. `stand_in` serves if it has no commit."""
        return TreeEntry(GITLINK, PrivateGit(self.source, self.path / name).head() or stand_in)

    def _only_normalised(
        self, git: Git, before: str, after: str
    ) -> Iterator[tuple[str, TreeEntry]]:
        """Yield the old entries of files with unchanged bytes, whatever filters make of them."""
        changes = objects.changes(git, before, after)
        edits = [c for c in changes if c.old.mode in _PLAIN_FILES and c.new.mode in _PLAIN_FILES]
        if not edits:
            return
        paths = "".join(f"{quoted_path(change.path)}\n" for change in edits)
        raw = git("hash-object", "--no-filters", "--stdin-paths", stdin=paths).split()
        filtered = [each for each, name in zip(edits, raw, strict=True) if name != each.new.name]
        if not filtered:
            return
        with tempfile.TemporaryDirectory(dir=self.state) as again:
            names = "\0".join(change.path for change in filtered)
            self.git("checkout-index", "-z", f"--prefix={again}/", "--stdin", stdin=names)
            for path, old, new in filtered:
                if filecmp.cmp(self.path / path, Path(again, path), shallow=False):
                    yield path, TreeEntry(new.mode, old.name)

    def _submodule(self, path: str, commit: str) -> "Checkout | None":
        if trees.behind_link(self.path, f"{path}/.git"):
            return None
        source = self.source.submodule(path, commit)
        state = self.state / "submodules" / os.fsencode(path).hex()[-200:]
        return Checkout(source, self.path / path, state) if source else None


def _is_within(name: str, folders: Collection[str]) -> bool:
    return any(PurePosixPath(name).is_relative_to(folder) for folder in folders)
