"""Notes which commands the lead is running now, for the views. They are no part of the records."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.plan.layout import Layout


class CommandNote(NamedTuple):
    task: str
    # Such as "gate", "test" or "setup". For most steps, it also names the command's log.
    step: str
    command: str
    started: float


@contextmanager
def noted(layout: Layout, epoch: int, task: str, step: str, command: str) -> Iterator[None]:
    """Keep a note for as long as the block runs. If it cannot be written, the block still runs."""
    path = _folder(layout) / f"{epoch}-{os.urandom(6).hex()}"
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(CommandNote(task, step, command, time.time())))
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()


def notes_of(layout: Layout, epoch: int) -> list[CommandNote]:
    notes = []
    for path in _folder(layout).glob(f"{epoch}-*"):
        # It may be half written, or gone by now.
        with suppress(OSError, ValueError):
            notes.append(CommandNote(*json.loads(path.read_bytes())))
    return notes


def remove_earlier(layout: Layout, epoch: int) -> None:
    """Remove the notes that the leads before this epoch have left by dying."""
    for path in _folder(layout).glob("*-*"):
        with suppress(OSError, ValueError):
            if int(path.name.partition("-")[0]) < epoch:
                path.unlink()


def _folder(layout: Layout) -> Path:
    return layout.home / "commands"
