"""Stores what passes between the lead and a lane's host: a ticket out, and its result back."""

from collections.abc import Iterable

from orchestrator.keeper.folder import LaneFolder
from orchestrator.lead.attempts.attempt import Ticket
from orchestrator.mail.mailbox import Mailbox
from orchestrator.model.attempts import AttemptResult
from orchestrator.system.files import read_json, write_json


def read_ticket(lane: LaneFolder) -> Ticket | None:
    stored = read_json(lane.ticket)
    return Ticket(**stored) if stored else None


def write_outcome(lane: LaneFolder, result: AttemptResult) -> None:
    """Write an attempt's result, unless its host or the lead has written one already."""
    write_json(lane.outcome, result._asdict(), replace=False)


def flags_of(mailbox: Mailbox) -> list[str]:
    kinds = ("read", "asked", "answered")
    return [f"{mail}.{flag}" for flag in kinds for mail in sorted(mailbox.flagged(flag))]


def set_flags(mailbox: Mailbox, flags: Iterable[str]) -> None:
    for name in flags:
        mailbox.flag(*name.rsplit(".", 1))
