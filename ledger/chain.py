"""The manifest and the chain of contract revisions in a plan folder."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from ledger.contract import Contract, check_stored
from ledger.encoding import Json, read_object
from ledger.errors import LedgerError
from ledger.generations import SUPPORTED, generation_of
from ledger.model import Closed, Digest

_LINEAGE = {"contract_id", "parent_contract_id", "revision"}


class ContractPointer(Closed):
    id: Digest
    path: Literal["contract.json"]


class Manifest(Closed):
    schema_url: str = Field(alias="schema")
    plan: str
    contract: ContractPointer


@dataclass(frozen=True)
class Revision:
    document: Json
    contract: Contract


def contract_files(folder: Path) -> list[Path]:
    chain = folder / "contracts"
    revisions = sorted(chain.glob("*.json")) if chain.is_dir() else []
    return revisions or [folder / "contract.json"]


def load_chain(folder: Path) -> list[Revision]:
    """Every revision, oldest first; the last one is the live contract."""
    manifest = _manifest(folder)
    files = contract_files(folder)
    if not files[0].exists():
        raise LedgerError(
            f"{folder} has no contract.json: either it was never materialized, "
            f"or it is older than v6, and {SUPPORTED}"
        )
    chain = [_revision(path) for path in files]
    chain.sort(key=lambda revision: revision.contract.revision)
    if chain[0].contract.revision > 1 and (folder / "contract.json").exists():
        original = _revision(folder / "contract.json")
        if original.contract.revision < chain[0].contract.revision:
            chain.insert(0, original)
    for parent, child in itertools.pairwise(chain):
        check_succession(parent, child)
    if manifest and manifest.contract.id not in {link.contract.contract_id for link in chain}:
        raise LedgerError(
            f"{folder / 'manifest.json'} names the contract {manifest.contract.id}, "
            "which is not in the folder. Restore the contract, then change it with `amend`."
        )
    generation = chain[-1].contract.generation
    if manifest and manifest.schema_url != (wanted := generation.url("plan-manifest")):
        raise LedgerError(
            f"{folder / 'manifest.json'} has the schema {manifest.schema_url}, "
            f"but that of a {generation} plan has {wanted}. Restore the manifest."
        )
    return chain


def check_succession(parent: Revision, child: Revision) -> None:
    old, new = parent.contract, child.contract
    if (new.plan, new.generation) != (old.plan, old.generation):
        problem = f"must stay a {old.generation} contract of {old.plan}"
    elif new.revision != old.revision + 1 or new.parent_contract_id != old.contract_id:
        problem = f"does not follow revision {old.revision} ({old.contract_id})"
    elif substance(parent.document) == substance(child.document):
        problem = "changes nothing"
    else:
        return
    raise LedgerError(f"contract revision {new.revision} {problem}")


def substance(document: Json) -> Json:
    return {key: value for key, value in document.items() if key not in _LINEAGE}


def _revision(path: Path) -> Revision:
    document = read_object(path)
    return Revision(document, check_stored(document, str(path)))


def _manifest(folder: Path) -> Manifest | None:
    path = folder / "manifest.json"
    if not path.exists():
        return None
    document = read_object(path)
    generation_of(document.get("schema"), "plan-manifest", str(path))
    return Manifest.checked(document, str(path))
