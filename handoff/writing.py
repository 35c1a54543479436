"""Writing a packet from its author's notes and from what git and the plan say."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from handoff.checkout import CheckoutFacts, facts_of
from handoff.errors import HandoffError, PacketRefused
from handoff.folder import (
    all_packets,
    create_json,
    live_contract_id,
    next_packet_path,
    packet_folder,
    sidecar,
)
from handoff.packet import SCHEMA_URL, Packet, parse_packet
from handoff.secrets import find_secret, redact
from handoff.view import refresh_view
from ledger.encoding import timestamp
from ledger.files import sync

_LISTS = ("next", "done", "verified", "not_verified", "open_asks", "decisions", "lanes")
_NOTES = ("step", *_LISTS)
_AUTHOR_FIELDS = ("task", "reason", "from", "lead", "epoch", *_NOTES)
_MAX_FIELDS_BYTES = 1024 * 1024
_MAX_DEPTH = 32


def write_packet(
    plan: Path,
    checkout: Path | CheckoutFacts,
    fields: Mapping[str, object],
    *,
    contract_id: str | None = None,
    cross_host: bool = False,
    env: Mapping[str, str] | None = None,
) -> Path:
    """Write a packet, supersede the pending one of its task, and return its path.

    With `env`, notes that hold the value of one of its secret variables are refused as well.
    """
    folder = packet_folder(plan)
    authored = _author_fields(fields)
    facts = facts_of(checkout)
    document = {
        **authored,
        **asdict(facts),
        "dirty": list(facts.dirty),
        "schema": SCHEMA_URL,
        "written_at": timestamp(),
        "plan": plan.resolve().name,
        "contract_id": contract_id or live_contract_id(plan),
    }
    _refuse_secrets(document, env)
    packet = parse_packet(document, "the packet")
    if cross_host:
        _refuse_work_left_behind(packet)

    try:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            sync(folder.parent)
            sync(folder.parent.parent)
        folder.chmod(0o700)
        while not create_json(path := next_packet_path(plan, packet.task), packet.as_dict()):
            continue  # Another writer took this microsecond.
    except OSError as error:
        raise HandoffError(f"cannot write the packet: {error}") from error
    # The new packet supersedes by existing. The sidecars say so to DWP's own tools.
    with suppress(OSError):
        _mark_superseded(plan, packet.task)
    refresh_view(plan)
    return path


def _author_fields(fields: object) -> dict[str, Any]:
    if not isinstance(fields, Mapping):
        raise HandoffError("a packet's fields must be a JSON object")
    for name in fields:
        if name not in _AUTHOR_FIELDS:
            raise HandoffError(
                f"{redact(str(name))[:60]!r} is not a field that a packet's author sets; "
                f"those are {', '.join(_AUTHOR_FIELDS)}"
            )
    try:
        text = json.dumps(dict(fields), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise HandoffError(f"a packet's fields must be plain JSON: {error}") from error
    if len(text) > _MAX_FIELDS_BYTES:
        raise HandoffError(
            f"a packet's fields may take {_MAX_FIELDS_BYTES} bytes as JSON and these take "
            f"{len(text)}; save long output in a file and give its path"
        )
    return {**{name: [] for name in _LISTS}, **json.loads(text)}


def _refuse_secrets(document: Mapping[str, object], env: Mapping[str, str] | None) -> None:
    for field, value in document.items():
        # Only notes can be reworded. A password such as "postgres" may well be part of a path.
        known_values = env if field in _NOTES else None
        for text in _texts(value):
            if kind := find_secret(text, known_values):
                raise PacketRefused(
                    f"the packet's {field!r} holds {kind}, so nothing was written; "
                    "say where a credential is kept instead of what it is"
                )


def _texts(value: object, depth: int = 0) -> Iterator[str]:
    if depth > _MAX_DEPTH:
        raise HandoffError(f"a packet's fields may be nested {_MAX_DEPTH} levels deep at most")
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, depth + 1)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{key}={item}" if isinstance(item, str) else key
            yield from _texts(item, depth + 1)


def _refuse_work_left_behind(packet: Packet) -> None:
    if packet.dirty:
        raise PacketRefused(
            f"another host cannot see the {len(packet.dirty)} uncommitted path(s), such as "
            f"{packet.dirty[0]!r}; commit and push them first"
        )
    if not packet.pushed:
        raise PacketRefused(f"another host cannot see the head of {packet.branch!r}; push it first")


def _mark_superseded(plan: Path, task: str) -> None:
    *earlier, newest = all_packets(plan, task)
    for path in earlier:
        record = sidecar(path, "superseded")
        if not record.exists() and not sidecar(path, "accepted").exists():
            create_json(record, {"superseded_at": timestamp(), "by": newest.name})
