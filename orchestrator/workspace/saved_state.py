"""Undoes what a command did to a workspace, but for ignored files."""

from orchestrator.system import trees
from orchestrator.workspace.build_output import is_never_source
from orchestrator.workspace.checkout import Checkout


class SavedState:
    def __init__(self, checkout: Checkout, untracked: set[str]) -> None:
        """The tracked files must be as the lead's index has them."""
        self._checkout, self._untracked = checkout, untracked
        self._git_state, self._head = checkout.own_git.state(), checkout.own_git.head()
        self._submodules = [SavedState.of(each) for each, _ in checkout.submodules()]
        self._is_unmodified = False

    @classmethod
    def of(cls, checkout: Checkout) -> "SavedState":
        checkout.accept_changes()
        return cls(checkout, checkout.unignored())

    def modified(self) -> list[str]:
        """Return the tracked files that differ. Unless a command follows, `restore` trusts this."""
        names = self._checkout.modified()
        self._is_unmodified = not names
        return names

    def restore(self) -> None:
        checkout = self._checkout
        if not self._is_unmodified:
            checkout.restore()
        self._is_unmodified = False
        for name in checkout.unignored() - self._untracked:
            if not trees.behind_link(checkout.path, name):
                self._remove(name)
        if not checkout.own_git.is_ours:
            checkout.give_git(self._head or "")
        checkout.own_git.put_back(self._git_state)
        for each in self._submodules:
            each.restore()

    def _remove(self, name: str) -> None:
        if not is_never_source(path := self._checkout.path / name):
            if trees.is_folder(path):
                trees.make_writable(path)
            self._checkout.git("clean", "-ffdq", "--", name)
