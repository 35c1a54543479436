"""dwp-handoff/v1 packets: how unfinished work passes from one agent or lead to the next.

Names load on first use, so that `handoff.secrets` can be imported without pydantic or the ledger.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Author",
    "CheckoutFacts",
    "HandoffError",
    "Mismatch",
    "NothingPending",
    "Packet",
    "PacketRefused",
    "Reason",
    "accept_packet",
    "accepted_by",
    "all_packets",
    "checkout_facts",
    "describe_packet",
    "must_not_resume",
    "packet_status",
    "pending_packets",
    "read_packet",
    "write_packet",
]

_NAMES_IN = {
    "acceptance": ("accept_packet", "must_not_resume"),
    "checkout": ("CheckoutFacts", "checkout_facts"),
    "errors": ("HandoffError", "Mismatch", "NothingPending", "PacketRefused"),
    "folder": ("accepted_by", "all_packets", "packet_status", "pending_packets"),
    "packet": ("Author", "Packet", "Reason", "read_packet"),
    "view": ("describe_packet",),
    "writing": ("write_packet",),
}

if TYPE_CHECKING:
    from handoff.acceptance import accept_packet, must_not_resume
    from handoff.checkout import CheckoutFacts, checkout_facts
    from handoff.errors import HandoffError, Mismatch, NothingPending, PacketRefused
    from handoff.folder import accepted_by, all_packets, packet_status, pending_packets
    from handoff.packet import Author, Packet, Reason, read_packet
    from handoff.view import describe_packet
    from handoff.writing import write_packet
else:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_IN.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
