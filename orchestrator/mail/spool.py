"""Queues letters for the lead. Posting takes no lock, so a frozen sender blocks nobody."""

import json
import os
import re
import time
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from orchestrator.mail.mailbox import Mailbox
from orchestrator.system import trees
from orchestrator.system.files import read_json, write_json
from orchestrator.system.wakeup import wake

# Names the task and the attempt's number, in a lane's environment.
VARIABLE = "SWARMLEAD_OUTBOX"
_KINDS = ("notice", "ask", "reply", "signal", "answer")
_FIELDS = ("id", "text", "to", "reply_to", "signal", "task")


class Spool:
    def __init__(self, mail: Path) -> None:
        self.folder = mail / "spool"
        self.wakeups = mail / "spool-bells"

    def post(self, kind: str, **fields: object) -> str:
        """Store a letter durably and return its id."""
        letter_id = str(fields.get("id") or os.urandom(8).hex())
        # A clock that steps back must not put this letter before one that still waits.
        order = max([time.time_ns(), *(int(name[:20]) + 1 for name in self._names())])
        letter = {"id": letter_id, "kind": kind, **fields}
        write_json(self.folder / f"{order:020d}-{letter_id}.json", letter)
        wake(self.wakeups)
        return letter_id

    def waiting(self) -> list[Path]:
        """Return the letters in the order in which they were posted."""
        # A listing may miss a file that appears during it and show a later one; a second
        # listing has everything up to the first one's last.
        last = max(self._names(), default="")
        return [self.folder / name for name in sorted(self._names()) if name <= last]

    def holds(self, letter_id: str) -> bool:
        return any(letter_id in name for name in self._names())

    def kinds(self, seen: Container[str]) -> set[str]:
        """Return the kinds of the waiting letters, except those whose ids are in `seen`."""
        found = set()
        for path in self.waiting():
            with suppress(ValueError, TypeError, KeyError, RecursionError):
                if (letter := read_json(path))["id"] not in seen:
                    found.add(letter["kind"])
        return found

    def set_aside(self, path: Path) -> None:
        path.rename(path.with_name(f"unreadable-{path.name}"))

    def _names(self) -> list[str]:
        try:
            return [name for name in os.listdir(self.folder) if name[:20].isdecimal()]
        except FileNotFoundError:
            return []


class Outbox(Spool):
    def __init__(self, mail: Path, name: str) -> None:
        self._spool, self.folder = Spool(mail), mail / "outboxes" / name
        # Its keeper listens there.
        self.wakeups = Mailbox(mail, name.rpartition(".")[0]).wakeups

    def pass_on(self, sender: str) -> None:
        """Move its letters to the spool, as letters from `sender` whatever they claim."""
        for path in self.waiting():
            with suppress(ValueError, TypeError, KeyError, RecursionError):
                letter = json.loads(trees.read_file(self.folder, path.name) or b"")
                if letter["kind"] in _KINDS and re.fullmatch("[0-9a-f]{16}", letter["id"]):
                    fields = {name: letter[name] for name in _FIELDS if name in letter}
                    self._spool.post(letter["kind"], **fields, sender=sender)
            trees.remove(path)


def outbox_name(task: str, number: int) -> str:
    return f"{task}.{number}"


def spool_of_caller(mail: Path) -> Spool:
    name = os.environ.get(VARIABLE)
    return Outbox(mail, name) if name else Spool(mail)
