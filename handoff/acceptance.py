"""Who may go on with a task: the successor that accepts its packet, and never the author."""

from collections.abc import Iterator
from pathlib import Path

from handoff import folder
from handoff.checkout import CheckoutFacts, facts_of
from handoff.errors import HandoffError, Mismatch, NothingPending, PacketRefused
from handoff.packet import Packet, load_packet
from handoff.secrets import find_secret, redact
from handoff.view import refresh_view
from ledger.encoding import digest, timestamp

_PATHS_SHOWN = 5


def accept_packet(
    plan: Path,
    checkout: Path | CheckoutFacts,
    *,
    pane: str,
    packet: Path | None = None,
    task: str | None = None,
    by: str | None = None,
    contract_id: str | None = None,
) -> Packet:
    """Accept `packet`, else the newest pending one (of `task`, if given). `by` defaults to `pane`.

    Whenever this raises, the packet is as it was.
    """
    if not pane.strip():
        raise PacketRefused("a successor must give its pane, to show that it is not the author")
    if kind := find_secret(by or pane):
        raise PacketRefused(f"the successor's name holds {kind}")
    path = packet.resolve() if packet else _newest_pending(plan, task)
    offered, content = load_packet(path)
    if offered.author.is_at(pane):
        raise PacketRefused(f"{pane!r} wrote {path.name} and cannot accept it; a successor must")
    _require_pending(path)

    differences = [
        *_plan_differences(offered, path, plan, task, contract_id or folder.live_contract_id(plan)),
        *_checkout_differences(offered, facts_of(checkout)),
    ]
    if differences:
        raise Mismatch(map(redact, differences))

    _require_pending(path)  # Again, because git may have taken a while.
    record = {
        "accepted_at": timestamp(),
        "by": by or pane,
        "packet": path.name,
        "packet_sha256": digest(content),
    }
    try:
        won = folder.create_json(folder.sidecar(path, "accepted"), record)
    except OSError as error:
        raise HandoffError(f"cannot record the acceptance: {error}") from error
    if not won:
        raise _already_accepted(path)
    refresh_view(plan)
    return offered


def must_not_resume(plan: Path, pane: str | None, task: str | None = None) -> Path | None:
    """The newest packet that bars `pane` from going on, or None.

    An author is barred for good. Where the author or the caller is not known, a packet bars the
    caller while it is pending.
    """
    for path in reversed(folder.all_packets(plan, task)):
        packet = folder.packet_if_readable(path)
        if packet and pane and pane.strip():
            if packet.author.is_at(pane):
                return path
        elif folder.packet_status(path) == "pending":
            return path
    return None


def _newest_pending(plan: Path, task: str | None) -> Path:
    if pending := folder.pending_packets(plan, task):
        return pending[-1]
    scope = "" if task is None else f" for {task!r}"
    raise NothingPending(f"no packet is pending{scope} in {str(plan)!r}")


def _require_pending(path: Path) -> None:
    status = folder.packet_status(path)
    if status == "accepted":
        raise _already_accepted(path)
    if status == "superseded":
        raise PacketRefused(f"{path.name} is superseded; accept the newest packet of its task")


def _already_accepted(path: Path) -> PacketRefused:
    return PacketRefused(f"{path.name} was already accepted by {folder.accepted_by(path)!r}")


def _plan_differences(
    packet: Packet, path: Path, plan: Path, task: str | None, contract_id: str | None
) -> Iterator[str]:
    if packet.plan != plan.resolve().name:
        yield _difference("plan", packet.plan, plan.resolve().name)
    elif not any(
        own.name == path.name and own.resolve() == path.resolve()
        for own in folder.all_packets(plan)
    ):
        yield f"plan: {str(path)!r} is not one of this plan's packets"
    if task is not None and packet.task != task:
        yield _difference("task", packet.task, task)
    if packet.contract_id != contract_id:
        yield _difference("contract_id", packet.contract_id, contract_id)


def _checkout_differences(packet: Packet, facts: CheckoutFacts) -> Iterator[str]:
    if packet.branch != facts.branch:
        yield _difference("branch", packet.branch, facts.branch)
    if packet.head != facts.head:
        yield _difference("head", packet.head, facts.head)
    then, now = set(packet.dirty), set(facts.dirty)
    if now - then:
        yield f"dirty: not in the packet: {_some(now - then)}"
    if then - now:
        yield f"dirty: only in the packet: {_some(then - now)}"


def _difference(field: str, written: str | None, found: str | None) -> str:
    return f"{field}: {written!r} in the packet, {found!r} here"


def _some(paths: set[str]) -> str:
    shown = ", ".join(map(repr, sorted(paths)[:_PATHS_SHOWN]))
    return shown if len(paths) <= _PATHS_SHOWN else f"{shown} and {len(paths) - _PATHS_SHOWN} more"
