"""Lists every handoff between lanes and every change of lead, with its packet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from handoff import all_packets, packet_status
from orchestrator.core import facts
from orchestrator.views.report.document import Item, Line, clock, item
from orchestrator.views.report.sections.people import note_text
from orchestrator.views.report.sources import Sources


@dataclass
class LaneHandoff:
    author: facts.Launch
    end: facts.End
    # Oldest first. All but the last no longer matched the worktree.
    packets: list[str] = field(default_factory=list)
    successor: facts.Launch | None = None


def lane_handoffs(history: Sequence[facts.Fact]) -> list[LaneHandoff]:
    found: list[LaneHandoff] = []
    launches: dict[str, facts.Launch] = {}
    latest: dict[str, LaneHandoff] = {}
    for fact in history:
        match fact:
            case facts.Launch():
                launches[fact.task] = fact
            case facts.End(next="handoff"):
                found.append(LaneHandoff(launches[fact.task], fact))
                latest[fact.task] = found[-1]
            case facts.Packet() if fact.task in latest:
                latest[fact.task].packets.append(fact.path)
            case facts.Accepted() if fact.task in latest:
                latest[fact.task].successor = launches[fact.task]
    return found


def handoffs(sources: Sources) -> Iterator[Item]:
    of_lanes = lane_handoffs(sources.history)
    mismatches = {fact.path: fact.differences for fact in sources.all(facts.Mismatch)}
    dated = [(each.end.at, _between_lanes(sources, each, mismatches)) for each in of_lanes]
    dated += _between_leads(sources)
    yield from (each for _, each in sorted(dated, key=lambda pair: pair[0]))
    yield from _other_packets(sources)


def _between_lanes(
    sources: Sources, handoff: LaneHandoff, mismatches: dict[str, tuple[str, ...]]
) -> Item:
    details = [] if handoff.packets else [item("Its packet is not written yet.")]
    for path in handoff.packets:
        if path in mismatches:
            why = sources.prose("; ".join(mismatches[path]))
            details.append(item("Packet ", sources.code(path), " was not accepted: ", why))
        else:
            details.append(item("Packet ", sources.code(path)))
    details += _notes(sources, handoff.packets[-1]) if handoff.packets else []
    successor, end = handoff.successor, handoff.end
    to: Line = (", and no successor has accepted it",)
    return item(
        f"{clock(end.at)}: {end.task} was handed off ({end.reason}) from ",
        sources.code(handoff.author.account),
        *((" to ", sources.code(successor.account)) if successor else to),
        details=details,
        anchor=f"handoff-{handoff.author.number}",
    )


def _notes(sources: Sources, path: str) -> Iterator[Item]:
    if (packet := sources.packet(path)) is None:
        yield item("That file is gone or damaged, so its notes are unknown.")
        return
    groups = {
        "Said to be done": packet.done,
        "Said to be verified": packet.verified,
        "Not verified then": packet.not_verified,
        "Next": packet.next,
    }
    for label, notes in groups.items():
        yield from (item(f"{label}: ", sources.prose(note_text(note))) for note in notes)


def _between_leads(sources: Sources) -> Iterator[tuple[float, Item]]:
    offer: facts.Handover | None = None
    first = True
    for fact in sources.history:
        if isinstance(fact, facts.Handover):
            offer = fact
        elif isinstance(fact, facts.Lead):
            if offer and fact.how != "handover":
                yield offer.at, _unaccepted(sources, offer)
            if not first or fact.packet:
                yield fact.at, _succession(sources, fact)
            offer, first = None, False
    if offer:
        yield offer.at, _unaccepted(sources, offer)


def _succession(sources: Sources, lead: facts.Lead) -> Item:
    details = [item("Packet ", sources.code(lead.packet))] if lead.packet else []
    if not lead.packet and lead.how in ("handover", "takeover"):
        details.append(item("It had no packet, and went on from the journal."))
    began = f"{clock(lead.at)}: Epoch {lead.epoch} began by {lead.how}"
    why: Line = (": ", sources.prose(lead.reason)) if lead.reason else ()
    return item(began, *why, details=details, anchor=f"epoch-{lead.epoch}")


def _unaccepted(sources: Sources, offer: facts.Handover) -> Item:
    return item(
        f"{clock(offer.at)}: Epoch {offer.epoch} offered a handover that was not accepted: ",
        sources.prose(offer.reason),
        details=[item("Packet ", sources.code(offer.packet))] if offer.packet else [],
    )


def _other_packets(sources: Sources) -> Iterator[Item]:
    """List the packets that the journal lacks, such as those written by hand or by DWP."""
    named = {f.packet for f in sources.history if isinstance(f, facts.Lead | facts.Handover)}
    named |= {fact.path for fact in sources.all(facts.Packet)}
    for path in all_packets(sources.layout.folder):
        if (name := str(path.relative_to(sources.layout.folder))) not in named:
            yield item(
                "The journal does not name the packet ",
                sources.code(name),
                f", which is {packet_status(path)}",
                details=_notes(sources, name),
            )
