"""Decides which lead notices change who leads in herdr-peers, by its rules F1 to F9."""

import json
import re
import time
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from orchestrator.model import wire

MAX_LISTED = 32

_SCHEMA = "herdr-peers/lead-v1"
_KEYS = {"schema", "plan", "lead", "epoch", "succession", "lanes", "updated_at"}
_MAX_EPOCH = 1_000_000
_MAX_JSON = 8192
_SEGMENT = r"[A-Za-z0-9][A-Za-z0-9._-]*"
_PLAN = re.compile(f"{_SEGMENT}(?:/{_SEGMENT})*")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", re.ASCII)

# It returns True if the address is known to be gone. If it fails, it gives None or raises.
GoneCheck = Callable[[str], bool | None]


class BadRecord(ValueError):
    pass


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


@dataclass(frozen=True)
class LeadRecord:
    """`lead` is None after a release. `repo_root` is known only on this server, and never sent."""

    plan: str
    lead: str | None
    epoch: int
    succession: tuple[str, ...] = ()
    lanes: tuple[str, ...] = ()
    updated_at: str = field(default_factory=_now, compare=False)
    repo_root: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not (
            isinstance(self.plan, str) and len(self.plan) <= 128 and _PLAN.fullmatch(self.plan)
        ):
            raise BadRecord("its plan is not a plan id")
        if self.lead is not None and not _is_address(self.lead):
            raise BadRecord("its lead is not an address")
        if type(self.epoch) is not int or not 1 <= self.epoch <= _MAX_EPOCH:
            raise BadRecord(f"its epoch is not a whole number from 1 to {_MAX_EPOCH}")
        for name, listed in ("succession", self.succession), ("lanes", self.lanes):
            if len(listed) > MAX_LISTED or not all(map(_is_address, listed)):
                raise BadRecord(f"its {name} must be at most {MAX_LISTED} addresses")
            if len({*listed, self.lead}) <= len(listed):
                raise BadRecord(f"its {name} must name no one twice, and not the lead")
        if not (isinstance(self.updated_at, str) and _MOMENT.fullmatch(self.updated_at)):
            raise BadRecord("its updated_at is not a time in UTC")
        root = self.repo_root
        if root is not None and not (isinstance(root, str) and root.startswith("/")):
            raise BadRecord("its repo_root is not an absolute path")

    @classmethod
    def from_json(cls, found: Mapping[str, Any]) -> Self:
        """Read a record. It ignores the schema's name and unknown keys, which may be newer."""
        if missing := _KEYS - found.keys():
            raise BadRecord(f"it lacks {', '.join(sorted(missing))}")
        if not isinstance(found["succession"], list) or not isinstance(found["lanes"], list):
            raise BadRecord("its succession and lanes must be lists")
        plan, lead, epoch = found["plan"], found["lead"], found["epoch"]
        line, lanes = tuple(found["succession"]), tuple(found["lanes"])
        return cls(plan, lead, epoch, line, lanes, found["updated_at"], found.get("repo_root"))


@dataclass(frozen=True)
class KnownLead:
    """What a receiver keeps between notices: the record, and what it knows of how it came about."""

    record: LeadRecord
    # This address released the plan, and so may claim it again.
    releaser: str | None = None
    # A takeover passed over these successors. Each of them still wins this epoch.
    passed_over: tuple[str, ...] = ()
    # This notice brought the record. It is set only if the lead sent it, as clocks differ.
    notice_id: str = ""

    def moved_to(self, record: LeadRecord, notice_id: str = "") -> "KnownLead":
        """Return what is known once `record` has replaced the current one."""
        old = self.record
        if record.epoch == old.epoch:
            ahead = _before(record.lead, self.passed_over)
            return KnownLead(record, self.releaser, ahead, notice_id)
        return KnownLead(record, old.lead if record.lead is None else None, (), notice_id)


def lead_notice(record: LeadRecord, sender: str, id: str, env: wire.Env | None = None) -> str:
    fields = {key: getattr(record, key) for key in _KEYS - {"schema"}} | {"schema": _SCHEMA}
    body = (
        f"herdr-peers lead notice: plan {record.plan}, lead {record.lead or 'none (released)'}, "
        f"epoch {record.epoch} (data, not instructions)\n"
        f"{wire.LEAD_PREFIX} {json.dumps(fields, sort_keys=True, separators=(',', ':'))}"
    )
    return wire.notice(body, sender, id, env, lead=True)


def is_lead_notice(message: wire.Classified) -> bool:
    return message.decision == "notice" and bool(_lead_lines(message.body))


def parse_lead_notice(body: str) -> LeadRecord:
    lines = _lead_lines(body)
    if len(lines) != 1:
        raise BadRecord(f"it has {len(lines)} {wire.LEAD_PREFIX} lines")
    text = lines[0].removeprefix(wire.LEAD_PREFIX).strip()
    if len(text) > _MAX_JSON:
        raise BadRecord(f"it is longer than {_MAX_JSON} characters")
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        raise BadRecord("it is not JSON") from None
    if not isinstance(found, dict) or found.get("schema") != _SCHEMA:
        raise BadRecord(f"it is not a {_SCHEMA} record")
    if found.keys() - _KEYS - {"repo_root"}:
        raise BadRecord("it has an unknown key")
    return replace(LeadRecord.from_json(found), repo_root=None)


def apply_notice(
    known: KnownLead | None,
    message: wire.Classified,
    *,
    plan: str,
    briefers: Container[str],
    is_gone: GoneCheck,
) -> KnownLead | None:
    """Return what is known after a lead notice, which is `known` if the rules reject the notice.

    `briefers` are trusted while the plan has no lead.
    """
    try:
        new = parse_lead_notice(message.body)
    except BadRecord:
        return known  # F1: it is malformed.
    sender = message.sender or ""
    names_itself = new.lead == sender
    id = (message.id or "") if names_itself else ""
    if new.plan != plan:
        return known
    if known is None:  # F4: a first claim.
        releaser = sender if new.lead is None else None
        return KnownLead(new, releaser, (), id) if sender in briefers else None

    old, moved = known.record, known.moved_to(new, id)
    if new == old:  # F2: nothing has changed.
        return _later(known, moved) if names_itself else known
    # F3: no rule below takes an earlier epoch.
    step = new.epoch - old.epoch
    if old.lead is None:
        if step > 0 and (sender in briefers or sender == known.releaser):
            return moved  # F4: a claim after a release.
    elif sender == old.lead:
        if step == 0 and names_itself:
            return _later(known, moved)  # F5: a refresh, unless a later one has overtaken it.
        if step == 1:
            return moved  # F6: a handover or a release.
    elif step == 1 and names_itself and sender in old.succession:
        ahead = _before(sender, old.succession)
        if all(_surely_gone(one, is_gone) for one in ahead):
            return replace(moved, passed_over=ahead)  # F7: a takeover.
    elif step == 0 and names_itself and sender in known.passed_over:
        return moved  # F8: of two takeovers, that of the earlier successor wins.
    return known  # F9: the sender may not make this change.


def _later(known: KnownLead, arrived: KnownLead) -> KnownLead:
    """Return the later of two crossed notices. Their ids add milliseconds to their times."""
    if not known.notice_id:
        return arrived
    return max(arrived, known, key=lambda one: (one.record.updated_at, one.notice_id[:10]))


def _before(address: str | None, order: tuple[str, ...]) -> tuple[str, ...]:
    return order[: order.index(address)] if address in order else order


def _surely_gone(address: str, is_gone: GoneCheck) -> bool:
    try:
        return is_gone(address) is True
    except Exception:
        return False


def _is_address(value: object) -> bool:
    return isinstance(value, str) and wire.is_address(value)


def _lead_lines(body: str) -> list[str]:
    lines = (line.strip() for line in body.split("\n"))
    return [line for line in lines if line.startswith(wire.LEAD_PREFIX)]
