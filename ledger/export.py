"""A copy of a whole plan, with digests, from which it can be continued."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ledger.encoding import Json, digest, file_digest, pretty, read_object
from ledger.errors import LedgerError
from ledger.files import reporting, staged, write_atomically
from ledger.records import Records, transaction
from ledger.snapshot import write_snapshot

MANIFEST_NAME = "EXPORT_MANIFEST.json"
_RECORDS = ("journal*.ndjson", "contract.json", "contracts/*", "manifest.json", "state.json")
_TRANSIENT = (".ledger.", ".tmp-", MANIFEST_NAME)


class ExportManifest(BaseModel, defer_build=True):
    version: int = 1
    exported_by: str
    plan: str
    contract_id: str
    files: dict[str, str]
    outside_evidence: dict[str, str]
    missing_evidence: list[str]


def export(records: Records, dest: Path) -> Json:
    with reporting(f"export to {dest}"):
        _check_destination(records, dest)
        contract_id, files, pointers = _copy_records(records, dest)
        # Logs can be large and are never rewritten, so they are copied without the lock.
        for source in _walk(records.folder):
            name = str(source.relative_to(records.folder))
            if not _is_record(name):
                files[name] = _copy(source, dest / name)
        outside, missing = {}, []
        for pointer in sorted(pointers - files.keys()):
            if found := records.locate(pointer):
                name = f"outside-evidence/{digest(os.fsencode(pointer))[:12]}/{found.name}"
                outside[pointer], files[name] = name, _copy(found, dest / name)
            else:
                missing.append(pointer)
    manifest = ExportManifest(
        exported_by=records.helper.identity,
        plan=records.contract.plan,
        contract_id=contract_id,
        files=files,
        outside_evidence=outside,
        missing_evidence=missing,
    ).model_dump()
    write_atomically(dest / MANIFEST_NAME, pretty(manifest))
    return manifest


def _check_destination(records: Records, dest: Path) -> None:
    if dest.resolve().is_relative_to(records.folder.resolve()):
        raise LedgerError(f"the destination {dest} is inside the plan folder")
    if not dest.exists() or not any(dest.iterdir()):
        return
    earlier = None
    with suppress(LedgerError, ValidationError):
        earlier = ExportManifest.model_validate(read_object(dest / MANIFEST_NAME))
    if earlier is None or earlier.plan != records.contract.plan:
        raise LedgerError(f"{dest} is neither empty nor an earlier export of this plan")
    for name, was in earlier.files.items():
        if (dest / name).is_file() and file_digest(dest / name) != was:
            raise LedgerError(f"{dest / name} changed since it was exported; use an empty folder")
    for source in _walk(records.folder):
        name = str(source.relative_to(records.folder))
        added = name not in earlier.files and (dest / name).is_file()
        if added and file_digest(dest / name) != file_digest(source):
            raise LedgerError(f"{dest / name} is not from the earlier export; use an empty folder")


@transaction
def _copy_records(records: Records, dest: Path) -> tuple[str, dict[str, str], set[str]]:
    write_snapshot(records)
    folder = records.folder
    sources = (path for pattern in _RECORDS for path in folder.glob(pattern) if path.is_file())
    names = [str(path.relative_to(folder)) for path in sources]
    files = {name: _copy(folder / name, dest / name) for name in names}
    return records.contract.contract_id, files, set(records.history.pointers)


def _is_record(name: str) -> bool:
    path = Path("/", name)
    return any(path.match(f"/{pattern}") for pattern in _RECORDS)


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(_TRANSIENT)]
        files = (Path(parent, name) for name in names if not name.startswith(_TRANSIENT))
        yield from (file for file in files if file.is_file())


def _copy(source: Path, target: Path) -> str:
    """Copied beside the target first, so that a failure keeps the earlier export's file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with staged(target) as draft:
        shutil.copy2(source, draft)
    return file_digest(target)
