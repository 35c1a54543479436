"""A plan's packet folder: names, sidecars, which packets are pending, and for which contract.

Nothing here takes a lock, so a frozen process can hold up no handoff. Every record is a file that
is created once, and a packet's name decides its place in the order.
"""

import json
import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import ledger
from handoff.errors import HandoffError
from handoff.packet import Packet, read_packet
from ledger.files import write_file

Status = Literal["pending", "accepted", "superseded"]

_STAMP = "%Y%m%dT%H%M%S%fZ"
_PACKET_NAME = re.compile(r"[0-9]{8}T[0-9]{12}Z-.*(?<!\.accepted)(?<!\.superseded)\.json")


def packet_folder(plan: Path) -> Path:
    if not plan.is_dir():
        raise HandoffError(f"there is no plan folder at {str(plan)!r}")
    return plan.absolute() / "analysis_results" / "handoff"


def live_contract_id(plan: Path) -> str | None:
    """Return the id of the plan's contract, or None for a plan that is too old to have one."""
    if not (plan / "contract.json").exists() and not (plan / "contracts").exists():
        return None
    try:
        return ledger.Ledger(plan).contract_id
    except ledger.LedgerError as error:
        raise HandoffError(f"cannot read the contract of {str(plan)!r}: {error}") from error


def sidecar(packet: Path, status: Literal["accepted", "superseded"]) -> Path:
    return packet.with_suffix(f".{status}.json")


def next_packet_path(plan: Path, task: str) -> Path:
    """A name that sorts after every packet's, even when the clock has been set back."""
    moment = datetime.now(UTC).replace(tzinfo=None)
    if existing := all_packets(plan):
        newest = datetime.strptime(existing[-1].name.partition("-")[0], _STAMP)
        moment = max(moment, newest + timedelta(microseconds=1))
    return packet_folder(plan) / f"{moment.strftime(_STAMP)}-{_slug(task)}.json"


def all_packets(plan: Path, task: str | None = None) -> list[Path]:
    """The plan's packets, or one task's, oldest first."""
    packets = _packets_in(packet_folder(plan))
    return packets if task is None else [path for path in packets if _is_for(path, task)]


def pending_packets(plan: Path, task: str | None = None) -> list[Path]:
    """The packets that wait for a successor, oldest first: at most one for each task."""
    return [path for path in all_packets(plan, task) if packet_status(path) == "pending"]


def packet_status(packet: Path) -> Status:
    if sidecar(packet, "accepted").exists():
        return "accepted"
    # A later packet counts by itself: its writer may have died before it wrote the sidecar.
    if sidecar(packet, "superseded").exists() or _has_later_packet(packet):
        return "superseded"
    return "pending"


def accepted_by(packet: Path) -> str | None:
    """Who accepted the packet, or None if nobody has. DWP's tools may leave it `unknown`."""
    record = sidecar(packet, "accepted")
    try:
        document = json.loads(record.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise HandoffError(f"cannot read the acceptance {str(record)!r}: {error}") from error
    match document:
        case {"by": str(name)} if name:
            return name
    return "unknown"


def packet_if_readable(path: Path) -> Packet | None:
    try:
        return read_packet(path)
    except HandoffError:
        return None


def _packets_in(folder: Path) -> list[Path]:
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise HandoffError(f"cannot list the packets: {error}") from error
    return [folder / name for name in sorted(names) if _PACKET_NAME.fullmatch(name)]


def _has_later_packet(path: Path) -> bool:
    packet = packet_if_readable(path)
    task = packet.task if packet else _slug_in(path)
    later = (other for other in _packets_in(path.parent) if other.name > path.name)
    return any(_is_for(other, task) for other in later)


def _is_for(path: Path, task: str) -> bool:
    if _slug_in(path) != _slug(task):
        return False
    # Two tasks can share a slug. A damaged packet has only its name to go by.
    packet = packet_if_readable(path)
    return packet is None or packet.task == task


def _slug_in(path: Path) -> str:
    return path.stem.partition("-")[2]


def _slug(task: str) -> str:
    slug = re.sub(r"[^A-Za-z0-9_.-]+", "_", task)[:60]
    # The packet of a task called `x.accepted` must not look like a sidecar.
    return re.sub(r"\.(accepted|superseded)$", r"_\1", slug)


def create_json(path: Path, document: Mapping[str, object]) -> bool:
    """Create `path` unless it exists. Of several racing callers, exactly one gets True."""
    return write_file(path, json.dumps(document, indent=2, sort_keys=True) + "\n", replace=False)
