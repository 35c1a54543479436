"""Durable file writes."""

import os
import secrets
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


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move(source: Path, target: Path) -> None:
    os.replace(source, target)
    sync(target.parent)


def write_atomically(path: Path, data: bytes) -> None:
    staged = path.with_name(f".tmp-{secrets.token_hex(8)}")
    with reporting(f"write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            staged.write_bytes(data)
            if path.exists():
                staged.chmod(path.stat().st_mode)
            sync(staged)
            move(staged, path)
        finally:
            staged.unlink(missing_ok=True)
