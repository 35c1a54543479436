"""Keeps a copy of the plan's folder in git, as a tree that `git clean` does not reach."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count, takewhile
from pathlib import Path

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
    ref, memo, top = records_ref(layout.name), layout.home / "checkpoint.json", layout.folder.name
    old, inode = git("for-each-ref", "--format=%(objectname)", ref), layout.journal.stat().st_ino
    signs = _remembered(memo, old, top) or dict.fromkeys(_saved_paths(git, old, top), "")
    start, unseen, changed = old if signs else "--empty", set(signs), []
    with tempfile.TemporaryDirectory(dir=layout.home) as scratch:
        for path, sign, mode, source in _parts(layout, Path(scratch)):
            key, sign = _short(path), _short(f"{mode} {sign}")
            unseen.discard(key)
            if signs.get(key) != sign:
                signs[key] = sign
                changed.append((mode, f"{top}/{path}", source()))
        # A journal that has been rolled is shorter, and must not keep its old end.
        pieces = takewhile(signs.__contains__, map(_short, map(_piece_name, count())))
        dropped = unseen if prune else unseen.intersection(pieces)
        if not (changed or dropped):
            return
        draft = git.with_index(Path(scratch, "index"))
        draft("read-tree", start)
        listed = draft.names("ls-files", "-z") if dropped else ()
        gone = [path for path in listed if _short(path.removeprefix(f"{top}/")) in dropped]
        tree = _write_tree(draft, changed, (f"0 {'0' * len(old)}\t{path}\0" for path in gone))
    if not (marker_file(layout.folder).exists() and layout.journal.exists()):
        return
    if layout.journal.stat().st_ino != inode:
        # It was rolled meanwhile, so the tree may have its events twice.
        _save(layout, git, move_ref, prune)
        return
    move_ref(f"update {ref} {tree} {old or '0' * len(tree)}")
    # A missing file is saved anew if it returns, as another may have taken its place in the tree.
    signs = {
        key: "" if key in unseen else sign for key, sign in signs.items() if key not in dropped
    }
    write_json(memo, {"tree": tree, "top": top, "signs": signs})


def _saved_paths(git: Git, tree: str, top: str) -> Iterator[str]:
    listing = tree and git.ask("ls-tree", "-r", "-z", "--name-only", f"{tree}:{top}")
    return map(_short, filter(None, (listing or "").split("\0")))


def _short(text: str) -> str:
    """A long plan has tens of thousands of files, whose names would fill the lead's memory."""
    return hashlib.blake2b(os.fsencode(text), digest_size=8).hexdigest()


def _remembered(memo: Path, tree: str, top: str) -> dict[str, str]:
    """Return the change marker of each file that is saved in `tree`, by its path, both hashed."""
    with suppress(ValueError):
        if (stored := read_json(memo)) and (stored["tree"], stored.get("top")) == (tree, top):
            signs: dict[str, str] = stored["signs"]
            return signs
    return {}


def _parts(layout: Layout, scratch: Path) -> Iterator[tuple[str, str, str, Callable[[], str]]]:
    """Yield each file's path, change marker and mode, and a function that gives a file of it."""
    # The journal is read first, so that every file that it names is saved with it.
    for number, piece in enumerate(_pieces(layout.journal)):
        source = partial(_written, scratch / str(number), piece)
        yield _piece_name(number), hashlib.sha256(piece).hexdigest(), "100644", source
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


def _piece_name(number: int) -> str:
    return f"{JOURNAL}/{number:06d}"


def _pieces(journal: Path) -> Iterator[bytes]:
    """Yield the journal up to the end of its last whole line."""
    pending = bytearray()
    with journal.open("rb") as file:
        for line in takewhile(lambda line: line.endswith(b"\n"), file):
            pending += line
            while len(pending) >= _PIECE:
                yield bytes(pending[:_PIECE])
                del pending[:_PIECE]
    if pending:
        yield bytes(pending)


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


def _write_tree(git: Git, files: list[tuple[str, str, str]], removals: Iterable[str]) -> str:
    """Each of the files has its mode, its path in the tree, and where its content is."""
    # The developer's filters and line endings are for their files, and would alter ours.
    listing = "".join(f"{source}\n" for *_, source in files)
    blobs = git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listing).split()
    lines = (f"{mode} {blob}\t{path}\0" for (mode, path, _), blob in zip(files, blobs, strict=True))
    git("update-index", "-z", "--index-info", stdin="".join([*removals, *lines]))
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
