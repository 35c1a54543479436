"""Packs what travels between hosts through the store: commits, tickets and outcomes."""

import hashlib
import io
import os
import re
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ledger.files import write_atomically
from orchestrator.errors import CommandError
from orchestrator.keeper.folder import LaneFolder
from orchestrator.lead.attempts.attempt import Ticket
from orchestrator.mail.mailbox import Mailbox
from orchestrator.model.attempts import AttemptResult
from orchestrator.system.files import read_json, write_json
from orchestrator.workspace.source import Source

LIMIT = 128 * 2**20
_PACK = "objects.pack"


def bundle(source: Source, commit: str) -> bytes:
    """Return what the commit adds to its parent, with the LFS files that belong to that."""
    git, archive = source.git, io.BytesIO()
    query = ("diff-tree", "-p", "-U0", "--no-textconv", "-G^oid sha256:")
    pointers = re.findall(r"^\+oid sha256:(\w{64})$", git(*query, f"{commit}^", commit), re.M)
    large = {_in_lfs(source, name) for name in pointers}
    with tempfile.TemporaryDirectory(dir=source.common_dir / "objects") as folder:
        name = git("pack-objects", "-q", "--revs", f"{folder}/p", stdin=f"{commit}\n^{commit}^\n")
        files = {_PACK: Path(folder, f"p-{name}.pack")} | {p.name: p for p in large if p.exists()}
        if sum(path.stat().st_size for path in files.values()) > LIMIT:
            raise CommandError(f"it is over {LIMIT >> 20} MiB")
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for member, path in files.items():
                tar.add(path, member)
    return archive.getvalue()


def unbundle(source: Source, path: Path) -> None:
    with tarfile.open(path) as tar:
        members = {each.name: file.read() for each in tar if (file := tar.extractfile(each))}
    pack = members.pop(_PACK)
    for content in members.values():
        write_atomically(_in_lfs(source, hashlib.sha256(content).hexdigest()), content)
    source.git("unpack-objects", "-q", stdin=os.fsdecode(pack))


def _in_lfs(source: Source, name: str) -> Path:
    return source.common_dir / "lfs" / "objects" / name[:2] / name[2:4] / name


def read_ticket(lane: LaneFolder) -> Ticket | None:
    stored = read_json(lane.ticket)
    return Ticket(**stored) if stored else None


def write_outcome(lane: LaneFolder, result: AttemptResult) -> None:
    """Write an attempt's result, unless its host or the lead has written one already."""
    write_json(lane.outcome, result._asdict(), replace=False)


def flags_of(mailbox: Mailbox) -> list[str]:
    kinds = ("read", "asked", "answered")
    return [f"{mail}.{flag}" for flag in kinds for mail in sorted(mailbox.flagged(flag))]


def set_flags(mailbox: Mailbox, flags: Iterable[str]) -> None:
    for name in flags:
        mailbox.flag(*name.rsplit(".", 1))
