"""Holds a lane's outgoing letters, as a lane that wrote to the spool could forge the sender."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.spool import Spool
from orchestrator.system import trees

# Names the task and the attempt's number, in a lane's environment.
VARIABLE = "SWARMLEAD_OUTBOX"
_KINDS = ("notice", "ask", "reply", "signal", "answer")
_FIELDS = ("id", "text", "to", "reply_to", "signal", "task")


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
