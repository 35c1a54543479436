"""Syncs the plan's folder with the store. Of a file that only grew, only the end is sent."""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from handoff.secrets import redact
from ledger.encoding import digest
from ledger.files import write_atomically
from orchestrator.keeper.folder import LaneFolder
from orchestrator.lead.log import log
from orchestrator.plan.layout import Layout
from orchestrator.plan.logins import secrets_of
from orchestrator.store.exchange import Exchange, Files, FileUpdate, StoredFile
from orchestrator.system.files import tail

FILE_LIMIT, OUTPUT_SENT = 256 * 2**20, 2**20
_JOURNAL = "journal.ndjson"
_LANE = "analysis_results/delegations/[^/]+/"
# Locks, drafts and files about one machine or its processes are not sent.
_NOT_SYNCED = re.compile(
    r"(^|/)(\.(?!gitignore$)|/|$)|^swarm/(plan\.json|epoch|beat|[^/]*\.lock)$"
    rf"|^{_LANE}(orders\.json|keeper\.(json|log)|addendum\.md|output\.log\.1|torn-down|handed-in|kept)$"
)
_AGENT_OUTPUT = re.compile(rf"{_LANE}(output\.log|result\.json)")


class Replica:
    def __init__(self, layout: Layout, exchange: Exchange) -> None:
        self._layout, self._folder, self._exchange = layout, layout.folder, exchange
        self._stored: dict[str, StoredFile] | None = None
        self._pulled = (0, 0)

    def push(self, epoch: int, *, knows_secrets: bool = True) -> None:
        """Send all that has changed, in one transaction that fails if another epoch has begun.

        Only a lead is sure to have the variables whose values must be masked in an agent's output.
        """
        stored, self._stored = self._stored, None
        if stored is None:
            with self._exchange.files() as files:
                stored = {path: entry for path, entry in files.entries().items() if entry}
        # The journal is read first, so that every file that it names is sent with it.
        changes = list(self._change(_JOURNAL, stored))
        found = set(_paths(self._folder))
        due = (path for path in found if knows_secrets or not _AGENT_OUTPUT.fullmatch(path))
        changes += [c for path in due if path != _JOURNAL for c in self._change(path, stored)]
        changes += map(FileUpdate, stored.keys() - found - {_JOURNAL})
        if changes:
            self._exchange.write(epoch, changes)
        latest = stored | {change.path: change.entry for change in changes}
        self._stored = {path: entry for path, entry in latest.items() if entry}

    def pull(self, epoch: int, *, led_here: bool) -> bool:
        """Take the store's changes. Return False if this host led last and has them all.

        The caller shuts out every writer.
        """
        self._stored = None
        # A new lead may have put anything right, so all is compared again.
        after = self._pulled[1] if self._pulled[0] == epoch and not led_here else 0
        with self._exchange.files() as files:
            entries = files.entries(after)
            journal = entries.pop(_JOURNAL, None)
            has_journal = journal is None or _extends(_read(self._layout.journal), journal)
            if led_here and has_journal:
                return False
            for path, entry in entries.items():
                if _is_synced(path) and not self._is_output_of_own_lane(path):
                    self._take(files, path, entry)
            if after == 0 and journal:
                strays = set(_paths(self._folder)) - entries.keys() - {_JOURNAL}
                self._set_aside(path for path in strays if not re.match(_LANE, path))
            # The journal is written last, so that every file that it names is there.
            if journal and not has_journal:
                self._take(files, _JOURNAL, journal)
            self._pulled = (epoch, files.version)
        return True

    def _change(self, path: str, stored: dict[str, StoredFile]) -> Iterator[FileUpdate]:
        known = stored.get(path)
        if _AGENT_OUTPUT.fullmatch(path) and (known or self._ran_here(path)):
            yield from () if known else self._redacted(path)
            return
        with suppress(FileNotFoundError):
            stat = os.stat(os.path.join(self._folder, path))
            if _is_same(stat, known) or (stat.st_size > FILE_LIMIT and path != _JOURNAL):
                return
            content = (self._folder / path).read_bytes()
            if path == _JOURNAL:
                content = content[: content.rfind(b"\n") + 1]
            start = known.size if known and _extends(content, known) else 0
            entry = StoredFile(len(content), digest(content), stat.st_mtime_ns)
            if entry != known:
                yield FileUpdate(path, start, content[start:], entry)

    def _redacted(self, path: str) -> Iterator[FileUpdate]:
        """Yield an ended attempt's output without the secrets, which only this host knows."""
        file = self._folder / path
        lane = LaneFolder(file.parent)
        if (result := lane.result()) is None:
            return
        hide = partial(redact, env=self._secrets)
        if file == lane.output:
            text = hide(tail(file, OUTPUT_SENT))
        else:
            hidden = {"detail": hide(result.detail), "denied": list(map(hide, result.denied))}
            text = json.dumps(result._asdict() | hidden)
        content = text.encode()
        entry = StoredFile(len(content), digest(content), time.time_ns())
        yield FileUpdate(path, 0, content, entry)

    @cached_property
    def _secrets(self) -> dict[str, str]:
        return secrets_of(self._layout)

    def _take(self, files: Files, path: str, entry: StoredFile | None) -> None:
        file = self._folder / path
        if entry is None:
            file.unlink(missing_ok=True)
            return
        if file.exists() and _is_same(file.stat(), entry) and path != _JOURNAL:
            return
        own = _read(file)
        rest = files.content(path, len(own))
        if own and digest(own + rest) == entry.digest:
            with file.open("ab") as opened:
                opened.write(rest)
        else:
            if path == _JOURNAL and own:
                self._set_aside([path], keep=True)
            write_atomically(file, files.content(path) if own else rest)
        if file.suffix in (".log", ".tar"):
            file.chmod(0o600)
        os.utime(file, ns=(entry.mtime, entry.mtime))

    def _is_output_of_own_lane(self, path: str) -> bool:
        return path.endswith("/output.log") and self._ran_here(path)

    def _ran_here(self, path: str) -> bool:
        return LaneFolder((self._folder / path).parent).keeper() is not None

    def _set_aside(self, paths: Iterable[str], *, keep: bool = False) -> None:
        """Keep a copy of files that were written here and never reached the store."""
        aside = self._layout.home / "set-aside" / str(time.time_ns())
        for path in paths:
            write_atomically(aside / path, _read(self._folder / path))
            if not keep:
                (self._folder / path).unlink(missing_ok=True)
        if aside.exists():
            log("set aside what the store does not have", folder=str(aside))


def _paths(folder: Path | str, prefix: str = "") -> Iterator[str]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in (entry for entry in entries if _is_synced(prefix + entry.name)):
            if entry.is_dir(follow_symlinks=False):
                yield from _paths(entry.path, f"{prefix}{entry.name}/")
            elif entry.is_file(follow_symlinks=False):
                yield prefix + entry.name


def _is_synced(path: str) -> bool:
    """Return whether a file is synced. A path that leads out of the folder never is."""
    return path.isprintable() and not _NOT_SYNCED.search(path)


def _is_same(stat: os.stat_result, entry: StoredFile | None) -> bool:
    return entry is not None and (stat.st_size, stat.st_mtime_ns) == (entry.size, entry.mtime)


def _extends(content: bytes, entry: StoredFile) -> bool:
    return digest(content[: entry.size]) == entry.digest


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
