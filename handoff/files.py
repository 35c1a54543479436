"""Owner-only files that appear whole or not at all, and survive a power cut."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _sync(folder.parent)
        _sync(folder.parent.parent)
    folder.chmod(0o700)


def create_json(path: Path, document: Mapping[str, object]) -> bool:
    """Create `path` unless it exists. Of several racing callers, exactly one gets True."""
    with _draft(path, json.dumps(document, indent=2, sort_keys=True) + "\n") as draft:
        try:
            os.link(draft, path)
        except FileExistsError:
            return False
    _sync(path.parent)
    return True


def replace_text(path: Path, text: str) -> None:
    with _draft(path, text) as draft:
        draft.replace(path)


@contextmanager
def _draft(target: Path, text: str) -> Iterator[Path]:
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".", suffix=".tmp")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
