"""Works out which paths a task's `touches` cover."""

import posixpath
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

# A task that changes no tracked file has this as its `touches`.
RECORDS_ONLY = ".dwp/plans/"


def outside(paths: Iterable[str], surface: Collection[str]) -> list[str]:
    entries = {posixpath.normpath(entry) for entry in surface}
    patterns = {each for entry in entries for each in (entry, entry.replace("**/", ""))}

    def covered(path: PurePosixPath) -> bool:
        names = [str(each) for each in (path, *path.parents)]
        return bool(entries.intersection(names)) or any(
            fnmatchcase(name, pattern) for name in names[:-1] for pattern in patterns
        )

    return [path for path in paths if not covered(PurePosixPath(path))]


def is_records_only(surface: Collection[str]) -> bool:
    return not outside(surface, [".dwp"])


def overlaps(path: str, surface: Collection[str]) -> bool:
    """Return whether the file or folder is covered by the entries, or may hold what they cover."""
    folder = f"{posixpath.normpath(path)}/"
    stems = (re.split(r"[*?[]", f"{posixpath.normpath(entry)}/") for entry in surface)
    # A pattern may match inside any folder that lies below its fixed start.
    holds = any(
        stem.startswith(folder) or (rest and path.endswith("/") and folder.startswith(stem))
        for stem, *rest in stems
    )
    return holds or not outside([path], surface)
