"""Remembers which paths `setup` changes on a tree, wherever it has run on just that tree.

They tell what it changes in any case from what it changes because of an agent's work.
"""

from collections.abc import Iterable

from orchestrator.system.files import read_json, write_json
from orchestrator.workspace.source import Source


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
