"""Files that other processes read while we write them."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO


def write_file(path: Path, content: str, *, replace: bool = True, mode: int = 0o600) -> bool:
    """Make `path` appear whole and durable. Without `replace`, the first writer wins."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content.encode())
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(draft, path)
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
    return True


def write_json(path: Path, value: object, *, replace: bool = True) -> bool:
    return write_file(path, json.dumps(value) + "\n", replace=replace)


def open_log(path: Path) -> BinaryIO:
    """Unbuffered, for appending, and for its owner alone."""
    return open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))


def read_json(path: Path) -> Any:
    """The file's content, or None if it is not there."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None


def file_stamp(path: Path) -> tuple[int, int, int] | None:
    """It changes whenever the file does. None if the file cannot be reached."""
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
