"""Holds the messages that the lead has delivered to one task, or to the developer."""

from contextlib import suppress
from pathlib import Path

from orchestrator.model.mail import Mail
from orchestrator.system.files import read_json, write_json
from orchestrator.system.wakeup import wake

# The fields of a packet that its agent writes.
NOTES = ("step", "done", "verified", "not_verified", "next", "decisions")


class Mailbox:
    """A mailbox belongs to a task and not to an attempt, so its messages survive a handoff."""

    def __init__(self, mail: Path, owner: str) -> None:
        self.folder = mail / owner
        self.wakeups = self.folder / "bells"

    def deliver(self, order: int, mail: Mail) -> None:
        path = self.folder / f"{order:09d}-{mail.id}.mail"
        if not path.exists():
            write_json(path, mail._asdict(), replace=False)
            wake(self.wakeups)

    def all(self) -> list[Mail]:
        return [Mail(**read_json(path)) for path in sorted(self.folder.glob("*.mail"))]

    def unread(self, attempt: int | None) -> list[Mail]:
        read = self.flagged("read")
        paths = [path for path in sorted(self.folder.glob("*.mail")) if path.stem[10:] not in read]
        found = [Mail(**read_json(path)) for path in paths]
        return [mail for mail in found if mail.attempt in (None, attempt)]

    def flag(self, mail_id: str, flag: str) -> None:
        """Note that a message was `read`, `asked` or `answered` here."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # Exclusively, which follows no link that a lane has put there.
        with suppress(FileExistsError):
            (self.folder / f"{mail_id}.{flag}").touch(0o600, exist_ok=False)

    def flagged(self, flag: str) -> set[str]:
        return {path.stem for path in self.folder.glob(f"*.{flag}")}

    def notes_file(self, attempt: int) -> Path:
        """Return the file in which the agent leaves the notes for its packet."""
        return self.folder / f"notes-{attempt}.json"
