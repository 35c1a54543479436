"""Decides which lead notices change who leads in herdr-peers, by its rules F1 to F10."""

import json
import re
import time
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from orchestrator.model import wire

MAX_LISTED = 32

_KEYS = {"schema", "plan", "lead", "epoch", "succession", "lanes", "updated_at"}
_OPTIONAL_KEYS = {"repo_root", "appoint", "via"}
# The grants of appointment, from the narrowest. With one, a lane may succeed a lead that is gone.
_GRANTS = (None, "lanes", "lanes:any-kind")
_APPOINTED = "appointment"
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
    appoint: str | None = field(default=None, compare=False)
    # This says how the lead came to its epoch, if it was neither named nor a successor.
    via: str | None = field(default=None, compare=False)

    @property
    def protocol(self) -> int:
        return 1 if self.appoint is None and self.via is None else 2

    @property
    def listed(self) -> tuple[str, ...]:
        """The panes that hear of each change, in the order in which they may take the lead."""
        return (*self.succession, *self.lanes)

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
        if self.appoint not in _GRANTS:
            raise BadRecord("its grant of appointment is of an unknown kind")

    @classmethod
    def from_json(cls, found: Mapping[str, Any]) -> Self:
        """Read a record. It ignores the schema's name and unknown keys, which may be newer."""
        if missing := _KEYS - found.keys():
            raise BadRecord(f"it lacks {', '.join(sorted(missing))}")
        if not isinstance(found["succession"], list) or not isinstance(found["lanes"], list):
            raise BadRecord("its succession and lanes must be lists")
        plan, lead, epoch = found["plan"], found["lead"], found["epoch"]
        line, lanes = tuple(found["succession"]), tuple(found["lanes"])
        optional = {key: found.get(key) for key in _OPTIONAL_KEYS}
        return cls(plan, lead, epoch, line, lanes, found["updated_at"], **optional)


@dataclass(frozen=True)
class KnownLead:
    """What a receiver keeps between notices: the record, and what it knows of how it came about."""

    record: LeadRecord
    # This is the last record of an earlier epoch. It ranks two leads that claim the same one.
    prior: LeadRecord | None = None
    # This notice brought the record. It is set only if the lead sent it, as clocks differ.
    notice_id: str = ""

    def moved_to(self, record: LeadRecord, notice_id: str = "") -> "KnownLead":
        """Return what is known once `record` has replaced the current one."""
        prior = self.prior if record.epoch == self.record.epoch else self.record
        return KnownLead(record, prior, notice_id)


def lead_notice(record: LeadRecord, sender: str, id: str, env: wire.Env | None = None) -> str:
    keys = _KEYS | {"appoint", "via"} if record.protocol == 2 else _KEYS
    fields = {key: getattr(record, key) for key in keys - {"schema"}} | {"schema": _schema(record)}
    body = (
        f"herdr-peers lead notice: plan {record.plan}, lead {record.lead or 'none (released)'}, "
        f"epoch {record.epoch} (data, not instructions)\n"
        f"{wire.LEAD_PREFIX} {json.dumps(fields, sort_keys=True, separators=(',', ':'))}"
    )
    return wire.notice(body, sender, id, env, lead=True, protocol=record.protocol)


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
    if not isinstance(found, dict):
        raise BadRecord("it is not a JSON object")
    if found.keys() - _KEYS - _OPTIONAL_KEYS:
        raise BadRecord("it has an unknown key")
    record = LeadRecord.from_json(found)
    if found["schema"] != _schema(record):
        raise BadRecord(f"it is not a {_schema(record)} record")
    # A revived plan counts only on the machine that revived it, whose record says so.
    if record.via not in (None, _APPOINTED):
        raise BadRecord("its lead came about in a way that no notice can prove")
    return replace(record, repo_root=None)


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
        return KnownLead(new, None, id) if sender in briefers else None

    old, moved = known.record, known.moved_to(new, id)
    if new == old:  # F2: nothing has changed.
        return _later(known, moved) if names_itself else known
    # F3: no rule below takes an earlier epoch.
    prior = known.prior
    if old.lead is None:
        if new.epoch > old.epoch and (sender in briefers or (prior and sender == prior.lead)):
            return moved  # F4: a claim after a release.
    elif new.epoch != old.epoch:
        if _may_follow(old, new, sender, is_gone):
            return moved
    elif names_itself and sender == old.lead:
        return _later(known, moved)  # F5: a refresh, unless a later one has overtaken it.
    elif names_itself and prior:
        # F8: of two leads at one epoch, the one that was listed first wins.
        is_first = sender in _before(old.lead, prior.listed)
        if is_first and _may_follow(prior, new, sender, is_gone):
            return moved
    return known  # F9: the sender may not make this change.


def _may_follow(old: LeadRecord, new: LeadRecord, sender: str, is_gone: GoneCheck) -> bool:
    """Return whether `sender` may begin the epoch after `old` with `new`."""
    if new.epoch != old.epoch + 1 or _GRANTS.index(new.appoint) > _GRANTS.index(old.appoint):
        return False
    if sender == old.lead:
        return new.lead != sender  # F6: a handover or a release.
    if new.lead != sender:
        return False
    if new.via is None:  # F7: a takeover.
        is_entitled, ahead = sender in old.succession, _before(sender, old.succession)
    else:  # F10: an appointment, which changes nothing but the lead.
        kept = old.appoint, old.succession, tuple(one for one in old.lanes if one != sender)
        is_granted = old.appoint is not None and sender in old.lanes
        is_entitled = is_granted and (new.appoint, new.succession, new.lanes) == kept
        ahead = (old.lead or "", *old.succession, *_before(sender, old.lanes))
    return is_entitled and all(_surely_gone(one, is_gone) for one in ahead)


def _schema(record: LeadRecord) -> str:
    return f"herdr-peers/lead-v{record.protocol}"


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
