"""What can go wrong with a packet. No message ever quotes a secret."""

from collections.abc import Iterable


class HandoffError(Exception):
    """The base class, raised itself for unusable fields, a damaged packet or no checkout."""


class PacketRefused(HandoffError):
    """The input is well formed, but a rule forbids the write or the acceptance."""


class NothingPending(HandoffError):
    """There is no packet to accept."""


class Mismatch(HandoffError):
    """The packet describes another state. Each difference reads `<field>: <what differs>`."""

    def __init__(self, differences: Iterable[str]) -> None:
        self.differences = tuple(differences)
        super().__init__(self.differences)

    def __str__(self) -> str:
        return f"the packet does not match, so it was not accepted: {'; '.join(self.differences)}"
