"""The files of a plan's folder that tasks may read, and those that they may write."""

import difflib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.plan.layout import Layout
from orchestrator.system import trees
from orchestrator.system.files import read_json, write_file, write_json

_RECORDS = re.compile(
    r"(.*/)?\..*|(swarm|gates|analysis_results/(delegations|handoff))(/.*)?"
    r"|journal[^/]*\.ndjson|evidence\.jsonl|state\.json|analysis_results/pull-request\.md",
    # Some disks ignore case.
    re.DOTALL | re.IGNORECASE,
)
# The lead keeps these lines of `PROGRESS.md` up to date.
_HEADER = re.compile(rb"^Current task:.*\nNext action:.*\nNeeds:.*\n", re.M)
_LOG = re.compile(rb"^(#{2,6})[ \t]+[\d. \t]*Completion (&|and)? ?log\b", re.I | re.M)


def is_result(name: str) -> bool:
    is_written = name == "PROGRESS.md" or name.startswith("analysis_results/")
    return is_written and not _RECORDS.fullmatch(name)


def readable(folder: Path, prefix: str = "") -> Iterator[str]:
    with os.scandir(folder / prefix) as entries:
        for entry in entries:
            if _RECORDS.fullmatch(name := prefix + entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from readable(folder, f"{name}/")
            elif entry.is_file(follow_symlinks=False):
                yield name


class Results:
    """Puts what one task has written into the real folder. To write, the caller holds the fence."""

    def __init__(self, layout: Layout, task: str) -> None:
        self._folder, self._task = layout.folder, task
        self._given = layout.folder / "swarm" / "results" / f"{task}.given.json"
        self._taken = self._given.with_name(f"{task}.taken.json")

    def note_start(self) -> None:
        """Note the files as the task first gets them, to tell later what others have changed."""
        if not self._given.exists():
            names = readable(self._folder)
            digests = {name: _digest((self._folder / name).read_bytes()) for name in names}
            write_json(self._given, digests)

    def forget_start(self) -> None:
        self._given.unlink(missing_ok=True)

    def taken(self) -> dict[str, str]:
        """Return the blob that was last taken for each file. Others may have edited it since."""
        return read_json(self._taken) or {}

    def put(self, name: str, blob: str, new: bytes, mode: int) -> None:
        if (taken := self.taken()).get(name) == blob:
            return
        path, old = self._folder / name, trees.read_file(self._folder, name)
        if trees.behind_link(self._folder, name) or (old is None and os.path.lexists(path)):
            raise OSError(f"{path} is no plain file, so the result of {self._task} has no place")
        given = (read_json(self._given) or {}).get(name)
        if old is None or old == new:
            pass
        elif not is_result(name):
            new = _with_log(old, new, joins=_digest(old) != given)
        elif _digest(old) != given and name.endswith((".md", ".txt")):
            new = _joined(old, _HEADER.sub(b"", new, 1))
        elif _digest(old) != given:
            write_file(path.with_name(f"{path.name}.before-{_digest(old)[:8]}"), old, mode=mode)
        if new != old:
            write_file(path, new, mode=mode)
        write_json(self._taken, taken | {name: blob})


def _digest(content: bytes) -> str:
    return hashlib.sha256(_HEADER.sub(b"", content, 1)).hexdigest()


def _with_log(task_file: bytes, edited: bytes, *, joins: bool) -> bytes:
    """Take only the log of a task's file, as the rest is what the developer has asked."""
    if not ((ours := _log_in(task_file)) and (theirs := _log_in(edited))):
        return task_file
    log = _joined(task_file[ours], edited[theirs]) if joins else edited[theirs]
    return task_file[: ours.start] + log.removesuffix(b"\n") + b"\n" + task_file[ours.stop :]


def _log_in(text: bytes) -> slice | None:
    if (heading := _LOG.search(text)) is None:
        return None
    following = re.compile(rb"^#{2,%d}[ \t]" % len(heading[1]), re.M).search(text, heading.end())
    return slice(heading.start(), following.start() if following else len(text))


def _joined(one: bytes, other: bytes) -> bytes:
    """Return the lines of both, in their order. Those that they share stand once."""
    ours, theirs = ((each.removesuffix(b"\n") + b"\n").splitlines(True) for each in (one, other))
    lines = []
    for kind, start, end, first, last in difflib.SequenceMatcher(None, ours, theirs).get_opcodes():
        lines += ours[start:end] + ([] if kind == "equal" else theirs[first:last])
    return b"".join(lines)
