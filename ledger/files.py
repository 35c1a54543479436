"""Writes files so that they appear whole or not at all, and survive a power cut."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ledger.errors import LedgerError


@contextmanager
def reporting(action: str) -> Iterator[None]:
    """Turn an operating system error, such as a full disk, into a LedgerError."""
    try:
        yield
    except OSError as error:
        raise LedgerError(f"cannot {action}: {error}") from error


def flush(descriptor: int) -> None:
    """Return once a power cut can no longer undo what was written."""
    # On macOS `fsync` leaves the data in the drive's cache.
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:
            # A network file system may have no such request.
            if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)


def move(source: Path, target: Path) -> None:
    os.replace(source, target)
    sync(target.parent)


@contextmanager
def staged(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """Give a temporary name to write, and publish that file as `path` when the block ends.

    Without `replace`, raise FileExistsError if `path` exists.
    """
    draft = path.with_name(f".tmp-{os.urandom(8).hex()}")
    try:
        yield draft
        sync(draft)
        (os.replace if replace else os.link)(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def write_file(path: Path, data: str | bytes, *, replace: bool = True, mode: int = 0o600) -> bool:
    """Write `path` atomically. Without `replace`, only the first of several writers gets True."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with (
            staged(path, replace=replace) as draft,
            open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file,
        ):
            file.write(data.encode() if isinstance(data, str) else data)
    except FileExistsError:
        return False
    return True


def write_atomically(path: Path, data: bytes) -> None:
    """Replace one of the plan's records and keep its permissions, or raise LedgerError."""
    with reporting(f"write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with staged(path) as draft:
            draft.write_bytes(data)
            if path.exists():
                draft.chmod(path.stat().st_mode)
