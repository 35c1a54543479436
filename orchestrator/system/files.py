"""Writes, reads and locks files that several processes share."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ledger.files import write_file as write_file


def write_json(path: Path, value: object, *, replace: bool = True) -> bool:
    return write_file(path, json.dumps(value) + "\n", replace=replace)


def open_log(path: Path) -> BinaryIO:
    """Open a file for unbuffered appending. A new one is readable only by its owner."""
    return open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))


def read_json(path: Path) -> Any:
    """The file's content, or None if it is not there."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None


def file_stamp(path: Path) -> tuple[int, int, int] | None:
    """Return a value that changes whenever the file does, or None if it cannot be reached."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def tail(path: Path, limit: int = 4000) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - limit))
            return file.read(limit).decode(errors="replace")
    except FileNotFoundError:
        return ""


@contextmanager
def locked(path: Path, operation: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Hold an `flock` that no child inherits."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, operation)
        yield descriptor
    finally:
        # Closing is not enough while a child is between fork and exec.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "swarmlead"
