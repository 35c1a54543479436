"""Facts about a git working tree, read without touching its index."""

import glob
import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from ledger.encoding import Json, digest, file_digest
from ledger.errors import LedgerError
from ledger.files import reporting
from ledger.git import git

# The ledger's own writes are no change to the work, even where git does not ignore them.
_NOT_RECORDS = ("--", ":/", ":(exclude).dwp")


def commit(tree: Path, revision: str) -> str | None:
    """None when `revision` names no commit, or `tree` is not in a repository."""
    try:
        query = ("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        return git(tree, *query).strip()
    except LedgerError:
        return None


def head(tree: Path) -> str | None:
    return commit(tree, "HEAD")


def committed_since(tree: Path, old: str) -> set[str]:
    query = ("diff", "--name-only", "--no-renames", "--relative", "-z")
    listing = git(tree, *query, old, "HEAD", "--")
    return set(listing.split("\0")) - {""}


def existed(tree: Path, revision: str, name: str) -> bool:
    return bool(git(tree, "ls-tree", "--name-only", revision, "--", name))


def start_fingerprint(tree: Path) -> Json:
    revision = head(tree)
    if revision is None:
        return {"revision": "none", "dirty": ""}
    listing = git(tree, "-c", "core.quotePath=true", "status", "--porcelain", *_NOT_RECORDS)
    return {"revision": revision, "dirty": listing.strip()}


def dwp_tree_mark(tree: Path) -> str:
    revision = head(tree)
    if revision is None:
        return "none"
    listing = git(tree, "status", "--porcelain=v1", "-uall").strip()
    return digest(os.fsencode(f"{revision}\n{listing}"))[:32]


def top_level(tree: Path) -> Path:
    return Path(git(tree, "rev-parse", "--show-toplevel").removesuffix("\n"))


def uncommitted(tree: Path) -> dict[str, str | None]:
    """The content of every changed or untracked path, by its name relative to `tree`."""
    listing = git(tree, "status", "--porcelain", "-z", "-uall", "--no-renames", *_NOT_RECORDS)
    top = top_level(tree)
    paths = (top / entry[3:] for entry in listing.split("\0") if entry)
    return {os.path.relpath(path, tree.resolve()): content(path) for path in paths}


def content(path: Path) -> str | None:
    """A digest of a file, link or directory; None when there is nothing to read."""
    if path.is_symlink():
        return digest(b"link:" + os.fsencode(os.readlink(path)))
    if path.is_dir():
        listing = (f"{file.relative_to(path)}\0{content(file)}\n" for file in files_under(path))
        return digest(os.fsencode("".join(listing)))
    with reporting(f"read {path}"):
        return file_digest(path) if path.is_file() else None


def files_under(directory: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in os.walk(directory):
        folders[:] = sorted(set(folders) - {".git", ".dwp", "__pycache__"})
        found.extend(Path(parent, name) for name in sorted(names) if name != ".git")
    return found


def surface_digests(
    tree: Path, surface: Iterable[str], *, with_ignored: bool = False
) -> dict[str, str | None]:
    """The files that a touched surface names. An entry that names none maps to None."""
    visible = None
    if not with_ignored and head(tree):
        visible = set(git(tree, "ls-files", "-z", "-co", "--exclude-standard").split("\0"))
    digests: dict[str, str | None] = {}
    for entry in surface:
        names = _expand(tree, entry, visible)
        digests.update({name: content(tree / name) for name in names} or {entry: None})
    return dict(sorted(digests.items()))


def _expand(tree: Path, entry: str, visible: set[str] | None) -> list[str]:
    pattern = os.path.relpath(tree / entry, tree)
    # Brackets in a name that exists are part of the name, as in `app/[id]/page.tsx`.
    literal = os.path.lexists(tree / pattern)
    names = []
    for match in [pattern] if literal else glob.glob(pattern, root_dir=tree, recursive=True):
        path = tree / match
        if not path.resolve().is_relative_to(tree.resolve()):
            continue
        if not path.is_dir():
            names.append(match)
        elif visible is None:
            names += [str(file.relative_to(tree)) for file in files_under(path)]
        else:
            inside = (name for name in visible if match == "." or name.startswith(f"{match}/"))
            names += [name for name in inside if name and not name.startswith(".dwp/")]
    return names


def within(path: str, surface: Iterable[str]) -> bool:
    entries = (os.path.normpath(entry) for entry in surface)
    return any(
        entry in (".", path) or path.startswith(f"{entry}/") or fnmatchcase(path, entry)
        for entry in entries
    )
