"""A workspace for checks or a review. It holds nothing that cannot be made again."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from orchestrator.model.preparation import Preparation
from orchestrator.system import trees
from orchestrator.system.files import read_json, write_json
from orchestrator.system.git import GitBusy, GitError
from orchestrator.text import listed
from orchestrator.workspace import objects, warmth
from orchestrator.workspace.checkout import Checkout
from orchestrator.workspace.dependencies import Dependencies
from orchestrator.workspace.saved_state import SavedState
from orchestrator.workspace.source import Source, copy_into

_LONGEST_DIFF = 3000


def beside(workspace: Path, kind: str) -> Path:
    """Return where the lead keeps a workspace's `index` or its `tmp`."""
    return workspace.parent / f".{kind}" / workspace.name


class CheckWorkspace:
    def __init__(self, source: Source, path: Path, preparation: Preparation | None = None) -> None:
        self.path, self._preparation = path, preparation or Preparation()
        self._checkout = Checkout(source, path, beside(path, "index"))
        self.dependencies = Dependencies(self._checkout, self._preparation)
        # The last `hold` has left these beside the commit's files and the dependencies.
        self._kept: list[str] = []

    def hold(self, commit: str, *, cold: bool = True) -> None:
        """Make it hold `commit`. Unless it is to be `cold`, what is safe to keep stays."""
        try:
            self._hold(commit, cold)
        except GitBusy:
            raise
        except (GitError, OSError):
            # A command left something that git cannot clear, such as a read-only folder.
            self.discard()
            self._hold(commit, cold)

    def _hold(self, commit: str, cold: bool) -> None:
        self._checkout.switch(commit)
        tmp = beside(self.path, "tmp")
        self._kept = warmth.clear(self._checkout, commit, self._preparation, tmp, cold=cold)
        _complete(self._checkout, commit)

    def steps_for(self, commit: str) -> dict[str, str]:
        """Return the commands that have yet to prepare it, by the name of their setting."""
        install, setup, *_ = self._preparation
        is_due = install and not self.dependencies.fit(commit)
        steps = {"install": install if is_due else None, "setup": setup}
        return {step: command for step, command in steps.items() if command}

    def show(self, tree: str) -> None:
        """Give it the files of `tree`, while its HEAD stays."""
        self._checkout.switch(tree)

    def copy_in(self, names: Collection[str]) -> None:
        copy_into(self._checkout.source.git.folder, names, self.path)

    def untracked(self) -> list[str]:
        return sorted(self._checkout.unignored())

    def note_changes(self) -> None:
        """Record what `install` or `setup` has changed, for the lanes that build on this tree."""
        with suppress(GitError):
            SetupChanges(self._checkout.source).note(*self._checkout.changed_names())

    def remember(self) -> SavedState:
        return SavedState.of(self._checkout)

    def remember_as_held(self) -> SavedState:
        """As `remember`, without a look at the files. No command may have run since `hold`."""
        return SavedState(self._checkout, {*self._kept, *self.dependencies.paths()})

    def changes(self, names: Collection[str]) -> list[objects.TreeChange]:
        """Return how these files differ from those that it was given, or from those remembered."""
        checkout = self._checkout
        if not names:
            return []
        found = objects.changes(checkout.git, checkout.git("write-tree"), checkout.snapshot())
        return [each for each in found if each.path in names and each.old.mode != objects.GITLINK]

    def rewritten(self, modified: Collection[str] | None = None) -> tuple[list[str], str]:
        """Return the tracked files that commands have changed, and the start of their diff."""
        git = self._checkout.git
        modified = self._checkout.modified() if modified is None else modified
        if not (names := [each.path for each in self.changes(modified)]):
            return [], ""
        plain = ("--patch", "--no-ext-diff", "--no-textconv", "--no-color")
        return names, git("diff-files", *plain, "--", *names[:20])[:_LONGEST_DIFF]

    def alteration(self, commit: str) -> str | None:
        """Return how the workspace differs from `commit`, if it does."""
        checkout = self._checkout
        if not (trees.is_folder(self.path) and checkout.own_git.is_ours):
            return "it is no checkout any more"
        if checkout.own_git.head() != commit:
            return "it left the commit that it was given"
        try:
            changes = objects.changes(checkout.git, checkout.git("write-tree"), checkout.snapshot())
        except GitError as error:
            return str(error)
        return listed(change.path for change in changes) or None

    def discard(self) -> None:
        self._checkout.source.git.check()
        for path in (self.path, beside(self.path, "index"), beside(self.path, "tmp")):
            trees.remove(path)


def _hold_submodule(checkout: Checkout, commit: str) -> None:
    checkout.switch(commit)
    checkout.git("clean", "-ffdxq")
    _complete(checkout, commit)


def _complete(checkout: Checkout, commit: str) -> None:
    checkout.give_git(commit)
    checkout.fill_submodules(commit, _hold_submodule)
    for folder in checkout.unfilled_submodules(commit):
        trees.remove(folder)
        folder.mkdir()


class SetupChanges:
    def __init__(self, source: Source) -> None:
        self._git, self._folder = source.git, source.clones.with_name("setup-changes")

    def on(self, tree: str) -> list[str] | None:
        """Return the paths that `setup` changes on `tree`, or None if it has not run there."""
        stored = read_json(self._folder / f"{tree}.json")
        return list(stored["paths"]) if stored else None

    def note(self, tree: str, paths: Iterable[str]) -> None:
        """Add to the paths known for `tree`, because a second run may find nothing left to do."""
        known = sorted({*paths, *(self.on(tree) or ())})
        with self._git.guard():
            self._folder.mkdir(parents=True, exist_ok=True)
            write_json(self._folder / f"{tree}.json", {"paths": known})
