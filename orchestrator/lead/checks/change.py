"""Splits a task's change into its checks and its code, so that each can be tried by itself."""

from collections.abc import Iterable
from functools import cached_property

from orchestrator.evidence.check_files import CheckFiles, combine, loses_checks
from orchestrator.evidence.strays import LARGEST_FILE
from orchestrator.workspace import objects
from orchestrator.workspace.objects import ABSENT, TreeChange, TreeEntry
from orchestrator.workspace.workspaces import Workspaces


class Change:
    def __init__(self, workspaces: Workspaces, base: str, tree: str, files: CheckFiles) -> None:
        self._workspaces, self._git, self.base, self.tree = workspaces, workspaces.git, base, tree
        self.files = objects.changes(self._git, base, tree)
        self.paths = [each.path for each in self.files]
        self._roles = {path: files.role(path) for path in self.paths}

    @cached_property
    def sizes(self) -> dict[TreeEntry, int]:
        return objects.sizes(self._git, (e for each in self.files for e in (each.old, each.new)))

    def text(self, entry: TreeEntry) -> str:
        """Return nothing for a file that is absent or very large."""
        return self._texts.get(entry, "")

    @cached_property
    def _texts(self) -> dict[TreeEntry, str]:
        small = {entry: size for entry, size in self.sizes.items() if size <= LARGEST_FILE}
        return objects.texts(self._git, small)

    @cached_property
    def _checks(self) -> list[TreeChange]:
        def has_other_checks(path: str, old: TreeEntry, new: TreeEntry) -> bool:
            if self._roles[path] != "mixed":
                return bool(self._roles[path])
            code = self.text(new)
            return old.mode != ABSENT and combine(path, code, self.text(old)) != code

        return [each for each in self.files if has_other_checks(*each)]

    @property
    def added_tests(self) -> list[str]:
        new = (each.path for each in self._checks if each.old.mode == ABSENT)
        return [path for path in new if self._roles[path] == "test"]

    @property
    def edited_checks(self) -> list[str]:
        """Return the files in which it alters existing tests, or how tests are run."""
        added = set(self.added_tests)
        return [each.path for each in self._checks if each.path not in added]

    @property
    def edited_settings(self) -> list[str]:
        """Return those of them that may decide whether any test runs."""
        others = (path for path in self.edited_checks if self._roles[path] != "test")
        return [path for path in others if not path.endswith(".rs")]

    def shortened_checks(self) -> list[str]:
        pairs = ((path, self.text(old), self.text(new)) for path, old, new in self._checks)
        return [path for path, old, new in pairs if loses_checks(path, old, new)]

    def with_old_checks(self) -> str:
        """Return a commit with the new code, and the checks as they were."""
        return self._commit(self.tree, ((path, new, old) for path, old, new in self._checks))

    def without_code(self, start: str | None = None) -> str:
        """Return a commit with the new checks on the base, or on the commit `start`."""
        return self._commit(start or self.base, self._checks)

    def _commit(self, tree: str, files: Iterable[tuple[str, TreeEntry, TreeEntry]]) -> str:
        """Each of the files has its version in `tree`, and then the one whose checks are wanted."""
        entries = []
        for path, code, checks in files:
            if self._roles[path] != "mixed":
                entries.append((path, checks))
            elif ABSENT not in (code.mode, checks.mode):
                text = combine(path, self.text(code), self.text(checks))
                name = self._git("hash-object", "-w", "--stdin", stdin=text)
                entries.append((path, TreeEntry(code.mode, name)))
        tree = self._workspaces.with_entries(f"{tree}^{{tree}}", entries)
        return self._git("commit-tree", "-p", self.base, "-m", "A tree to check", tree)
