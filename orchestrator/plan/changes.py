"""Judges by content alone whether another commit has what a landing changed."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from orchestrator.system.git import Git

_GITLINK = "160000"


class FileChange(NamedTuple):
    """A file's objects before and after a commit. Each is None if the file did not exist."""

    path: str
    before: str | None
    after: str | None
    is_submodule: bool = False


def changes_in(git: Git, parents: Mapping[str, str]) -> dict[str, list[FileChange]]:
    """Return what each commit changed, compared with the parent that is given for it."""
    pairs = "".join(f"{commit} {parent}\n" for commit, parent in parents.items())
    fields = iter(git("diff-tree", "--stdin", "-r", "-z", "--no-renames", stdin=pairs).split("\0"))
    found: dict[str, list[FileChange]] = {commit: [] for commit in parents}
    commit = ""
    for field in fields:
        if not field.startswith(":"):
            commit = field
            continue
        *modes, before, after, _ = field[1:].split()
        objects = (name if name.strip("0") else None for name in (before, after))
        change = FileChange(next(fields), next(objects), next(objects), _GITLINK in modes)
        found[commit] += [change] if before != after else []
    return found


class CommitFiles:
    """The files of one commit. `later` is always what later landings did to the same file."""

    def __init__(self, git: Git, commit: str, paths: Collection[str]) -> None:
        self._git = git
        entries = (entry.partition("\t") for entry in git.names("ls-tree", "-r", "-z", commit))
        self._objects = {path: about.split()[2] for about, _, path in entries if path in paths}
        self._lines = lru_cache(64)(self._read_lines)

    def undoes(self, change: FileChange, later: Sequence[FileChange]) -> bool:
        """Return whether the file is exactly as before the change, and no landing made it so."""
        now = self._objects.get(change.path)
        return now == change.before and now not in _versions(change, later)

    def lacks(self, change: FileChange, later: Sequence[FileChange]) -> bool:
        """Return whether most changed lines are missing, other than through later landings."""
        now = self._objects.get(change.path)
        if now in _versions(change, later):
            return False
        if now == change.before or change.is_submodule:
            return now == change.before
        wanted = self._difference(change.before, change.after)
        for each in (each for each in later if not each.is_submodule):
            undone = self._difference(each.before, each.after)
            wanted = {line: n for line, n in wanted.items() if n * undone.get(line, 0) >= 0}
        actual = self._difference(change.before, now)
        return 2 * sum(n * actual.get(line, 0) > 0 for line, n in wanted.items()) < len(wanted)

    def _difference(self, old: str | None, new: str | None) -> dict[str, int]:
        """Return how many more times `new` has each line than `old`."""
        counts = self._lines(new).copy()
        counts.subtract(self._lines(old))
        return {line: n for line, n in counts.items() if n and line}

    def _read_lines(self, blob: str | None) -> Counter[str]:
        text = self._git.ask("cat-file", "blob", blob) if blob else None
        return Counter(line.strip() for line in (text or "").split("\n"))


def _versions(change: FileChange, later: Sequence[FileChange]) -> list[str | None]:
    """Return the file's object after the change, and after each landing that built on that."""
    versions = [change.after]
    for each in later:
        versions += [each.after] if each.before == versions[-1] else []
    return versions
