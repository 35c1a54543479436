"""The journal's files: read incrementally, appended durably, repaired without loss."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ledger.encoding import MAX_EVENT_BYTES, MAX_NESTING, Json, canonical, digest
from ledger.errors import Collision, LedgerError
from ledger.event_lines import EventLines
from ledger.events import ENVELOPE, check_event
from ledger.files import flush, move, sync, write_atomically
from ledger.generations import Generation
from ledger.history import History
from ledger.tolerance import readable_event

_ARCHIVE_NAME = re.compile(r"journal-archive-([0-9]{6,})-([0-9]{6,})\.ndjson")


@dataclass(frozen=True, order=True)
class Archive:
    last_seq: int
    first_seq: int
    file: str


@dataclass
class _Cursor:
    offset: int = 0
    line: int = 1
    # The bytes before `offset`, from the last event on: they show whether the file was replaced.
    behind: bytes = b""
    torn: bytes = b""


def archives(folder: Path) -> list[Archive]:
    names = (_ARCHIVE_NAME.fullmatch(name) for name in os.listdir(folder))
    return sorted(Archive(int(name[2]), int(name[1]), name[0]) for name in names if name)


class Journal:
    """Not thread-safe, and its writing methods need the plan's lock."""

    _hashed_seq: int

    def __init__(self, folder: Path, plan: str, generation: Generation) -> None:
        self.path = folder / "journal.ndjson"
        self._plan = plan
        self._generation = generation
        self._forget()

    @property
    def next_seq(self) -> int:
        return max([self.history.last_seq, *(item.last_seq for item in self.archives[-1:])]) + 1

    @property
    def torn(self) -> bool:
        return bool(self._live.torn)

    def after(self, seq: int) -> Iterator[Json]:
        return map(json.loads, self._lines.after(seq))

    def at(self, seq: int) -> Json:
        return next(self.after(seq - 1))

    def twin_of(self, event: Json) -> Json | None:
        """An earlier event with the same DWP dedup key. Each event is hashed at most once."""
        for earlier in self.after(self._hashed_seq):
            self._by_content.setdefault(_content_key(earlier), earlier["seq"])
            self._hashed_seq = earlier["seq"]
        seq = self._by_content.get(_content_key(event))
        return None if seq is None else self.at(seq)

    def refresh(self) -> None:
        try:
            while not self._catch_up():
                self._forget()
        except BaseException:
            self._forget()
            raise

    def append(self, event: Json, prefix: bytes = b"") -> None:
        line = canonical(event) + b"\n"
        if len(line) > MAX_EVENT_BYTES:
            raise LedgerError(f"the event is larger than the limit of {MAX_EVENT_BYTES} bytes")
        size = self._live.offset
        with self.path.open("ab", buffering=0) as file:
            self._expect_size(file, size)
            try:
                _write_all(file, prefix + line)
                flush(file.fileno())
                if size == 0:
                    sync(self.path.parent)
            except OSError:
                file.truncate(size)
                raise
        self.refresh()

    def repair(self, draft: Callable[[Json], Json]) -> None:
        """Mend the end of the live file. `draft` makes the `journal_repair` event of a payload."""
        offset, torn = self._live.offset, self._live.torn
        if torn:
            copy = self.path.with_name(f"journal-torn-{offset}-{digest(torn)[:12]}.bin")
            write_atomically(copy, torn)
            cause = f"the last line was torn; its {len(torn)} bytes are kept in {copy.name}"
            event = draft({"byte_offset": offset, "cause": cause})
            # Overwritten before it is cut, so that a failure leaves a tail to repair again
            # and never a repair without its record.
            with self.path.open("r+b", buffering=0) as file:
                self._expect_size(file, offset + len(torn))
                file.seek(offset)
                _write_all(file, canonical(event) + b"\n")
                file.truncate()
                flush(file.fileno())
            self.refresh()
        elif offset and not self._live.behind.endswith(b"\n"):
            cause = "the last event lacked its line feed"
            self.append(draft({"byte_offset": offset, "cause": cause}), prefix=b"\n")

    def roll(self) -> Archive | None:
        """Retire the live file by one rename, under the name of the events that it holds."""
        live = self._lines.seqs[self._archived_count :]
        if not live:
            return None
        archive = Archive(live[-1], live[0], f"journal-archive-{live[0]:06}-{live[-1]:06}.ndjson")
        move(self.path, self.path.with_name(archive.file))
        self.path.touch()
        self.refresh()
        return archive

    def _forget(self) -> None:
        self.history = History()
        self.archives: list[Archive] = []
        self._live = _Cursor()
        self._lines = EventLines()
        self._archived_count = 0
        self._by_content: dict[str, int] = {}
        self._hashed_seq = 0

    def _catch_up(self) -> bool:
        """Read the new events. Return False if those read earlier have changed on disk."""
        live = self._live
        from_start = not live.behind.strip()
        if from_start and (found := archives(self.path.parent)) != self.archives:
            if self._lines.seqs:
                return False
            self._read_archives(found)
        try:
            with self.path.open("rb") as file:
                # A roll between the listing and the opening would hide a whole segment.
                if from_start and archives(self.path.parent) != self.archives:
                    return False
                file.seek(live.offset - len(live.behind))
                if file.read(len(live.behind)) != live.behind:
                    return False
                self._read(file, self.path, live)
        except FileNotFoundError:
            return live.offset == 0 and archives(self.path.parent) == self.archives
        return True

    def _read_archives(self, found: list[Archive]) -> None:
        for archive in found:
            path, cursor = self.path.with_name(archive.file), _Cursor()
            with path.open("rb") as file:
                self._read(file, path, cursor)
            if cursor.torn:
                raise _damage(path, cursor.line, "it is not JSON")
        self.archives = found
        self._archived_count = len(self._lines.seqs)

    def _read(self, file: BinaryIO, path: Path, cursor: _Cursor) -> None:
        cursor.torn = b""
        while line := file.readline(MAX_EVENT_BYTES + 1):
            if len(line) > MAX_EVENT_BYTES:
                raise _damage(path, cursor.line, f"it is over the limit of {MAX_EVENT_BYTES} bytes")
            if line.strip():
                try:
                    event = json.loads(line.decode("utf-8-sig"))
                except RecursionError:
                    raise _damage(path, cursor.line, f"it nests over {MAX_NESTING} deep") from None
                except ValueError:
                    # Without its LF the line may still be growing, so what follows proves nothing.
                    rest = file.read(MAX_EVENT_BYTES) if line.endswith(b"\n") else b""
                    if rest.strip():
                        raise _damage(path, cursor.line, "it is not JSON") from None
                    cursor.torn = line + rest
                    return
                try:
                    self._admit(event, line)
                except LedgerError as error:
                    raise _damage(path, cursor.line, str(error)) from None
                cursor.behind = line
            else:
                cursor.behind = (cursor.behind + line)[-MAX_EVENT_BYTES:]
            cursor.offset += len(line)
            cursor.line += line.endswith(b"\n")

    def _admit(self, event: object, line: bytes) -> None:
        if not isinstance(event, dict):
            raise LedgerError("it is not a JSON object")
        event = readable_event(event)
        check_event(event, self._plan, self._generation)
        if event["seq"] <= self.history.last_seq:
            raise LedgerError(f"seq {event['seq']} follows seq {self.history.last_seq}")
        self._lines.append(event["seq"], line)
        self.history.apply(event)

    def _expect_size(self, file: BinaryIO, size: int) -> None:
        if os.fstat(file.fileno()).st_size != size:
            raise Collision(f"{self.path} was changed by a writer that does not hold the lock")


def _write_all(file: BinaryIO, data: bytes) -> None:
    while data:
        data = data[file.write(data) :]


def _content_key(event: Json) -> str:
    payload = {key: value for key, value in event.items() if key not in ENVELOPE}
    parts = [event["type"], payload, event["actor"]["identity"], event["contract_id"]]
    return digest(canonical(parts))


def _damage(path: Path, line: int, problem: str) -> LedgerError:
    return LedgerError(
        f"{path} is damaged at line {line}: {problem}. Nothing was changed; "
        "keep a copy of the file, then correct or remove that line."
    )
