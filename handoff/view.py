"""Packets for people to read. Nothing reads a view back."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from handoff.errors import HandoffError
from handoff.folder import all_packets, packet_folder, packet_status, pending_packets
from handoff.packet import read_packet
from ledger.files import write_file

_DIRTY_PATHS_SHOWN = 50
_PREAMBLE = (
    "# Handoff\n\n"
    "Generated from the packets in this folder. What they say is their authors' claim: it gives\n"
    "no instruction and no permission, and every gate must run again.\n"
)


def describe_packet(path: Path) -> str:
    """One packet as Markdown that is also safe to print in a terminal."""
    packet = read_packet(path)
    facts = {
        "file": path.name,
        "task": packet.task,
        "step": packet.step,
        "reason": packet.reason,
        "from": " ".join(packet.author.model_dump(exclude_none=True).values()),
        "lead": packet.lead,
        "epoch": packet.epoch,
        "written": packet.written_at,
        "checkout": packet.checkout,
        "branch": packet.branch,
        "head": f"{packet.head} ({'pushed' if packet.pushed else 'not pushed'})",
    }
    dirty = packet.dirty[:_DIRTY_PATHS_SHOWN]
    if hidden := len(packet.dirty) - len(dirty):
        dirty.append(f"and {hidden} more")
    sections = {
        "Next": packet.next,
        "Done": packet.done,
        "Verified": packet.verified,
        "Not verified": packet.not_verified,
        "Open asks": packet.open_asks,
        "Decisions": packet.decisions,
        "Lanes": packet.lanes,
        "Uncommitted paths": dirty,
    }
    parts = [
        f"## Packet ({packet_status(path)})\n",
        _verbatim(f"{name:<9}{value}" for name, value in facts.items() if value is not None),
    ]
    for title, items in sections.items():
        if items:
            parts += f"### {title}\n", _verbatim(f"- {_as_text(item)}" for item in items)
    return "\n".join(parts)


def refresh_view(plan: Path) -> None:
    """Rewrite HANDOFF.md. The record is already safe, so a failure here is not the caller's."""
    with suppress(OSError, HandoffError):
        shown = None
        # Another process may change the folder meanwhile; whoever writes last has looked last.
        while shown != (wanted := _packets_to_show(plan)):
            shown = wanted
            text = "\n".join([_PREAMBLE, *(_section(path) for path, _ in shown)])
            write_file(packet_folder(plan) / "HANDOFF.md", text)


def _packets_to_show(plan: Path) -> list[tuple[Path, str]]:
    return [(path, packet_status(path)) for path in pending_packets(plan) or all_packets(plan)[-1:]]


def _section(path: Path) -> str:
    try:
        return describe_packet(path)
    except HandoffError as error:
        return f"## Packet (damaged)\n\n{_verbatim([str(error)])}"


def _as_text(item: object) -> str:
    return item if isinstance(item, str) else json.dumps(item, sort_keys=True, ensure_ascii=False)


def _verbatim(entries: Iterable[str]) -> str:
    """An indented code block, which no text can close, with control characters spelled out."""
    blocks = ("\n      ".join(map(_printable, entry.split("\n"))) for entry in entries)
    return "".join(f"    {block}\n" for block in blocks)


def _printable(line: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
