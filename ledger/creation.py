"""Making a plan folder and turning its markdown and contract into an approved plan."""

import fcntl
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ledger.contract import identify, stamp
from ledger.encoding import Json, digest, pretty, read_object
from ledger.errors import LedgerError
from ledger.events import Approval
from ledger.files import reporting, write_atomically
from ledger.lock import PlanLock
from ledger.records import (
    DEFAULT_IDENTITY,
    DEFAULT_LOCK_TIMEOUT,
    Author,
    Records,
    actor,
    present,
    transaction,
)


def allocate_plan(repo: Path, slug: str) -> Path:
    """Make `.dwp/plans/PLAN_<NNN>_<slug>/` under a number that was never used before."""
    if not re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+){0,4}", slug):
        raise LedgerError(
            f"the plan name {slug!r} must be up to five lower-case words joined by underscores"
        )
    if not repo.is_dir():
        raise LedgerError(f"there is no repository at {repo}")
    plans = repo.absolute() / ".dwp" / "plans"
    with reporting(f"make a plan folder in {plans}"):
        plans.mkdir(parents=True, exist_ok=True)
        with (plans / ".plan-id.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            number = _next_number(plans)
            folder = plans / f"PLAN_{number:03}_{slug}"
            folder.mkdir()
            write_atomically(plans / ".next-plan-id", f"{number + 1}\n".encode())
    return folder


def plan_digest(folder: Path) -> str:
    files = sorted(path for path in folder.glob("*.md") if path.is_file())
    if not files:
        raise LedgerError(f"{folder} has no markdown (*.md), so there is no plan to approve")
    return digest(b"".join(path.read_bytes() for path in files))


def create(
    folder: Path,
    draft: Mapping[str, Any],
    authority: str,
    mechanism: str,
    note: str | None,
    lock_timeout: float = DEFAULT_LOCK_TIMEOUT,
) -> None:
    """Manifest, contract, approval, in that order; each step is skipped once it is done."""
    document, contract = stamp(draft)
    if contract.plan != folder.name:
        raise LedgerError(f"the contract is for {contract.plan}, but the folder is {folder.name}")
    if contract.revision != 1:
        raise LedgerError("a plan starts at contract revision 1; later ones come from `amend`")
    manifest = {
        "schema": contract.generation.url("plan-manifest"),
        "plan": contract.plan,
        "contract": {"id": contract.contract_id, "path": "contract.json"},
    }
    with reporting(f"materialize {folder}"):
        approval = {"authority": authority, "mechanism": mechanism}
        approval["plan_digest"] = plan_digest(folder)
        _check_approval(document, approval, note)
        lock = PlanLock(folder, DEFAULT_IDENTITY)
        lock.acquire(time.monotonic() + lock_timeout)
        try:
            _write_once(folder, manifest, document)
        finally:
            lock.release()
    _approve(Records(folder, DEFAULT_IDENTITY, lock_timeout), approval, note)


def _check_approval(contract: Json, approval: Json, note: str | None) -> None:
    """A bad authority, mechanism or note must fail before any file is written."""
    envelope = present(
        schema="",
        type="approval",
        seq=1,
        ts=contract["created_at"],
        plan=contract["plan"],
        contract_id=contract["contract_id"],
        actor={"kind": "human", "identity": approval["authority"]},
        note=note,
    )
    Approval.checked({**envelope, **approval}, "the approval")


def _write_once(folder: Path, manifest: Json, contract: Json) -> None:
    manifest_path, contract_path = folder / "manifest.json", folder / "contract.json"
    advice = "a plan is never materialized twice; change it with `amend`"
    if (folder / "contracts").exists():
        raise LedgerError(f"{folder} has been amended: {advice}")
    if manifest_path.exists() and read_object(manifest_path) != manifest:
        raise LedgerError(f"{manifest_path} is for another contract or generation: {advice}")
    stored = read_object(contract_path) if contract_path.exists() else None
    if stored is not None and identify(stored) != contract["contract_id"]:
        raise LedgerError(f"{contract_path} holds another contract: {advice}")
    if not manifest_path.exists():
        write_atomically(manifest_path, pretty(manifest))
    if stored != contract:
        write_atomically(contract_path, pretty(contract))


@transaction
def _approve(records: Records, approval: Json, note: str | None) -> None:
    if not records.approved:
        records.write("approval", approval, Author(actor("human", approval["authority"]), note))


def _next_number(plans: Path) -> int:
    names = (re.match(r"PLAN_([0-9]{3,})_", path.name) for path in plans.iterdir())
    number = max((int(name[1]) for name in names if name), default=0) + 1
    counter = plans / ".next-plan-id"
    if not counter.exists():
        return number
    text = counter.read_text("utf-8-sig", "replace").strip()
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise LedgerError(f"{counter} must hold the next plan number; correct or remove it")
    return max(number, int(text))
