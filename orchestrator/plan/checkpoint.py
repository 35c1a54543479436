"""Keeps a copy of the plan's folder in git, as a tree that `git clean` does not reach."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import CommandError
from orchestrator.plan.layout import Layout, marker_file, started_plan
from orchestrator.settings.file import SETTINGS_NAME, read_toml
from orchestrator.system.files import read_json, write_file, write_json
from orchestrator.system.git import Git, GitError, quoted_path

# The journal is kept as a folder of pieces, so that each checkpoint adds only its end to git.
JOURNAL, _PIECE = "journal.ndjson", 256 * 1024
_FILE_LIMIT = 64 * 2**20
# Locks, drafts and files about running processes are not saved.
_LEFT_OUT = re.compile(r"(^|/)\.(?!gitignore$)|^swarm/(epoch|beat|[^/]*\.lock)$")
_OUTPUT = re.compile(r"analysis_results/delegations/[^/]+/output\.log(\.1)?")


class _Entry(NamedTuple):
    # This changes whenever the content does.
    sign: str
    mode: str
    blob: str


def records_ref(name: str) -> str:
    return f"refs/swarmlead/{name}/records"


def settings_copy(home: Path) -> Path:
    """Return where `swarm.toml` is copied. It may hold secrets, so it stays out of git."""
    return home / SETTINGS_NAME


def save(layout: Layout, git: Git, move_ref: Callable[[str], object], *, prune: bool) -> None:
    """Save the folder. Only `prune` drops missing files, as a `git clean` may be under way."""
    _copy_settings(layout)
    try:
        _save(layout, git, move_ref, prune)
    except GitError:
        # A file went away while it was read, or a command and a leaving lead met.
        _save(layout, git, move_ref, prune)


def save_for_command(layout: Layout) -> None:
    """Save the folder if possible, for a command that has shut out every lead."""
    git = Git(layout.repo)
    with suppress(CommandError, OSError):
        save(layout, git, git.move_refs, prune=True)


def _save(layout: Layout, git: Git, move_ref: Callable[[str], object], prune: bool) -> None:
    ref, memo = records_ref(layout.name), layout.home / "checkpoint.json"
    old = git("for-each-ref", "--format=%(objectname)", ref)
    known = _remembered(memo, old)
    with tempfile.TemporaryDirectory(dir=layout.home) as scratch:
        entries, sources = {} if prune else dict(known), {}
        for path, sign, mode, source in _parts(layout, Path(scratch)):
            if path in known and known[path].sign == sign:
                entries[path] = known[path]
            else:
                entries[path], sources[path] = _Entry(sign, mode, ""), source()
        if entries == known:
            return
        # The developer's filters and line endings are for their files, and would alter ours.
        listing = "".join(f"{source}\n" for source in sources.values())
        blobs = git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listing).split()
        for path, blob in zip(sources, blobs, strict=True):
            entries[path] = entries[path]._replace(blob=blob)
        tree = _write_tree(git, Path(scratch), layout.folder.name, entries)
    if marker_file(layout.folder).exists() and layout.journal.exists():
        move_ref(f"update {ref} {tree} {old or '0' * len(tree)}")
        write_json(memo, {"tree": tree, "entries": entries})


def _remembered(memo: Path, tree: str) -> dict[str, _Entry]:
    """Return the entries that were saved for `tree`. Older blobs may have been pruned."""
    with suppress(ValueError):
        if (stored := read_json(memo)) and stored["tree"] == tree:
            return {path: _Entry(*entry) for path, entry in stored["entries"].items()}
    return {}


def _parts(layout: Layout, scratch: Path) -> Iterator[tuple[str, str, str, Callable[[], str]]]:
    """Yield each file's path, change marker and mode, and a function that gives a file of it."""
    # The journal is read first, so that every file that it names is saved with it.
    journal = layout.journal.read_bytes()
    journal = journal[: journal.rfind(b"\n") + 1]
    for number, start in enumerate(range(0, len(journal), _PIECE)):
        piece = journal[start : start + _PIECE]
        source = partial(_written, scratch / str(number), piece)
        yield f"{JOURNAL}/{number:06d}", hashlib.sha256(piece).hexdigest(), "100644", source
    for path, entry in _files(str(layout.folder)):
        # An attempt's output is kept once, when it has ended.
        runs = _OUTPUT.fullmatch(path) and not Path(entry.path).with_name("result.json").exists()
        if path == JOURNAL or runs:
            continue
        with suppress(FileNotFoundError):
            if (stat := entry.stat()).st_size <= _FILE_LIMIT:
                mode = "100755" if stat.st_mode & 0o100 else "100644"
                sign = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns}"
                yield path, sign, mode, partial(quoted_path, entry.path)


def _files(folder: str, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if _LEFT_OUT.search(path := prefix + entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _files(entry.path, f"{path}/")
            elif entry.is_file(follow_symlinks=False):
                yield path, entry


def _written(path: Path, content: bytes) -> str:
    path.write_bytes(content)
    return quoted_path(str(path))


def _write_tree(git: Git, scratch: Path, top: str, entries: dict[str, _Entry]) -> str:
    git = git.with_env(GIT_INDEX_FILE=str(scratch / "index"))
    lines = (f"{each.mode} {each.blob}\t{top}/{path}\0" for path, each in sorted(entries.items()))
    git("update-index", "--no-split-index", "-z", "--index-info", stdin="".join(lines))
    return git("write-tree")


def _copy_settings(layout: Layout) -> None:
    """Copy `swarm.toml` to the state folder, if it can be read and belongs to this plan."""
    copy = settings_copy(layout.home)
    with suppress(CommandError, FileNotFoundError):
        if copy.exists() and copy.read_bytes() == (layout.repo / SETTINGS_NAME).read_bytes():
            # Of several plans that were cleaned away, the one last used comes back.
            copy.touch()
            return
        text, document = read_toml(layout.repo / SETTINGS_NAME)
        meant = started_plan(layout.repo, document.get("name"), document.get("plan"))
        if meant and meant.folder == layout.folder:
            write_file(copy, text)
