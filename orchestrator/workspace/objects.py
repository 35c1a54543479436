"""Compares, edits and merges trees in the developer's object store, with no checkout."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from orchestrator.system.git import Git, GitError

GITLINK, LINK, ABSENT = "160000", "120000", "000000"


class TreeEntry(NamedTuple):
    mode: str
    name: str


class TreeChange(NamedTuple):
    path: str
    old: TreeEntry
    new: TreeEntry


class MergedTree(NamedTuple):
    # The files that conflict have conflict markers in it.
    tree: str
    conflicts: list[str]


@contextmanager
def draft_index(folder: Path) -> Iterator[Path]:
    """Yield a unique path for an index, so that a killed git leaves no lock in anyone's way."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"draft-{os.urandom(6).hex()}"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def changes(git: Git, old: str, new: str) -> list[TreeChange]:
    if old == new:
        return []
    query = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none")
    fields = git.names(*query, old, new)
    found = []
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_name, new_name, _ = header.removeprefix(":").split()
        found.append(TreeChange(path, TreeEntry(old_mode, old_name), TreeEntry(new_mode, new_name)))
    return found


def sizes(git: Git, entries: Iterable[TreeEntry]) -> dict[TreeEntry, int]:
    """Return the size of each entry that is a file or a link."""
    blobs = list(dict.fromkeys(each for each in entries if each.mode not in (GITLINK, ABSENT)))
    names = "".join(f"{each.name}\n" for each in blobs)
    lines = git("cat-file", "--batch-check=%(objectsize)", stdin=names).split("\n") if blobs else []
    return {blob: int(line) for blob, line in zip(blobs, lines, strict=True) if line.isdecimal()}


def texts(git: Git, wanted: Mapping[TreeEntry, int]) -> dict[TreeEntry, str]:
    """Return the content of these entries, given their sizes."""
    names = "".join(f"{each.name}\n" for each in wanted)
    output, found, at = os.fsencode(git("cat-file", "--batch", stdin=names) if names else ""), {}, 0
    for entry, size in wanted.items():
        at = output.index(b"\n", at) + 1
        found[entry], at = os.fsdecode(output[at : at + size]), at + size + 1
    return found


def set_entries(git: Git, entries: Iterable[tuple[str, TreeEntry]]) -> None:
    """Set these entries in the index of `git`. An absent entry removes its path."""
    if lines := "".join(f"{entry.mode} {entry.name}\t{path}\0" for path, entry in entries):
        git("update-index", "-z", "--add", "--replace", "--index-info", stdin=lines)


def edited(git: Git, tree: str, entries: Iterable[tuple[str, TreeEntry]], scratch: Path) -> str:
    if not (entries := list(entries)):
        return tree
    with draft_index(scratch) as index:
        git = git.with_index(index)
        git("read-tree", tree)
        set_entries(git, entries)
        return git("write-tree")


def check_out(
    git: Git, entries: Iterable[tuple[str, TreeEntry]], into: Path, scratch: Path
) -> None:
    """Write these files below `into`, through the developer's filters."""
    with draft_index(scratch) as index:
        set_entries(git := git.with_index(index), entries)
        git("checkout-index", "--all", "--force", f"--prefix={into}/")


def merge(git: Git, base: str, ours: str, theirs: str, labels: tuple[str, str]) -> MergedTree:
    """Merge three trees. `labels` name the two sides in conflict markers."""
    if base in (ours, theirs) or ours == theirs:
        return MergedTree(theirs if base == ours else ours, [])
    # Before 2.40 git finds the base itself, so it is given a history that has no other.
    root = git("commit-tree", "-m", "base", base)
    commits = (git("commit-tree", "-m", "side", "-p", root, tree) for tree in (ours, theirs))
    # Spelled as by `git describe`, a name is both a commit and a label.
    sides = (f"{label}-0-g{commit}" for label, commit in zip(labels, commits, strict=True))
    try:
        output = git("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", *sides)
    except GitError as error:
        if error.status != 1 or not error.output:
            raise
        output = error.output
    tree, *conflicts = filter(None, output.split("\0"))
    return MergedTree(tree, conflicts)


def entry_at(git: Git, tree: str, path: str) -> TreeEntry | None:
    line = git.with_env(GIT_LITERAL_PATHSPECS="1")("ls-tree", "-z", "--full-tree", tree, "--", path)
    return TreeEntry(*line.split()[0:3:2]) if line else None


def merge_file(
    git: Git, path: str, trees: tuple[str, str, str], how: str, scratch: Path
) -> TreeEntry | None:
    """Merge a file of our tree, the base and their tree. Return None unless both sides are text."""
    ours, base, theirs = entries = [entry_at(git, tree, path) for tree in trees]
    present = [each for each in entries if each]
    if not (ours and theirs and all(each.mode.startswith("100") for each in present)):
        return None
    content = texts(git, sizes(git, present))
    if any("\0" in text for text in content.values()):
        return None
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        files = [f"{folder}/{number}" for number in range(3)]
        for file, entry in zip(files, (ours, base, theirs), strict=True):
            Path(file).write_bytes(os.fsencode(content[entry]) if entry else b"")
        if how == "--union" and _alters_a_line(git, files):
            return None
        git("merge-file", how, *files)
        return TreeEntry(ours.mode, git("hash-object", "-w", "--no-filters", files[0]))


def _alters_a_line(git: Git, files: list[str]) -> bool:
    """Return whether a conflict is about a line of the base, and not only about new ones."""
    try:
        git("merge-file", "--stdout", "--diff3", *files)
    except GitError as conflicts:
        return bool(re.search(r"^\|{7} .*\n(?!={7})", conflicts.output, re.M))
    return False
