"""Summarises the journal's events one at a time, without reference to the contract."""

import re
import sys
from dataclasses import dataclass, field
from typing import Any

from ledger.encoding import Json
from ledger.events import BLOCKER_FIELDS

INVARIANT = re.compile(r"(INV-[a-z0-9-]+): (pass$|fail)(?::\s*(.*))?", re.DOTALL)
REVIEW = re.compile(r"REVIEW: (clean|critical|missing|error|incomplete)(?::\s*(.*))?", re.DOTALL)
LIMIT = re.compile(r"LIMIT: (exhausted|recovered) ([a-z][a-z0-9_]*)(?::\s*(.*))?", re.DOTALL)
RESERVATION = re.compile(r"RESERVATION: (\S+): (released|committed)(?::\s*(.*))?", re.DOTALL)
CONSENT = re.compile(r"CONSENT: (.+)", re.DOTALL)
CHECKPOINT = re.compile(r"CHECKPOINT: (T-[a-zT0-9,-]+): (.+)", re.DOTALL)
TASK_SIGNOFF = re.compile(r"SIGNOFF: (T-[a-z0-9-]+)")
TASK_COMPLETED = re.compile(r"COMPLETED: (T-[a-z0-9-]+)")


@dataclass(frozen=True)
class Finding:
    """One statement in a fixed grammar, such as `INV-x: fail: why`."""

    seq: int
    state: str
    detail: str


@dataclass
class History:
    event_count: int = 0
    last_seq: int = 0
    first_ts: str = ""
    last_ts: str = ""
    updated_at: str = ""
    positions: dict[str, int] = field(default_factory=dict)
    approvals: dict[str, list[Json]] = field(default_factory=dict)
    amendments: list[Json] = field(default_factory=list)
    reconciliations: list[Json] = field(default_factory=list)
    starts: dict[str, Json] = field(default_factory=dict)
    gate_runs: dict[tuple[str, str], list[Json]] = field(default_factory=dict)
    gate_runs_by_log: dict[str, Json] = field(default_factory=dict)
    controls: dict[str, list[Json]] = field(default_factory=dict)
    launches: dict[str, Json] = field(default_factory=dict)
    delegations: dict[str, Json] = field(default_factory=dict)
    open_delegations: dict[str, Json] = field(default_factory=dict)
    refusals: dict[tuple[str, str], Json] = field(default_factory=dict)
    adaptations: list[Json] = field(default_factory=list)
    selection_count: int = 0
    checkpoint: str | None = None
    samples: dict[str, Json] = field(default_factory=dict)
    # Observed samples only, by limit id, or by unit for those that name no limit.
    meters: dict[tuple[str | None, str], Json] = field(default_factory=dict)
    invariants: dict[str, list[Finding]] = field(default_factory=dict)
    review: Finding | None = None
    limit_marks: dict[str, Finding] = field(default_factory=dict)
    settlements: dict[str, Finding] = field(default_factory=dict)
    consents: set[str] = field(default_factory=set)
    checkpoint_tasks: dict[str, list[str]] = field(default_factory=dict)
    pointers: set[str] = field(default_factory=set)
    # The seq at which a task without gates was last completed or signed off.
    confirmations: dict[str, int] = field(default_factory=dict)
    # The unresolved one, in the form that it has in the snapshot.
    blocker: Json | None = None

    def apply(self, event: Json) -> None:
        kind = event["type"]
        # These are kept whole, and there are several for each task.
        if kind in ("task_start", "gate_run", "delegation"):
            event = _interned(event)
        self.event_count += 1
        self.last_seq = event["seq"]
        self.last_ts = max(self.last_ts, event["ts"])
        if pointer := event.get("evidence_path") or event.get("result_path"):
            self.pointers.add(pointer)
        self.first_ts = min(self.first_ts or event["ts"], event["ts"])
        if kind != "view_render":
            self.positions[kind] = event["seq"]
            self.updated_at = max(self.updated_at, event["ts"])
        match kind:
            case "observation":
                self._statement(event)
            case "approval":
                self.approvals.setdefault(event["contract_id"], []).append(event)
            case "amendment":
                self.amendments.append(event)
            case "reconciliation":
                self.reconciliations.append(event)
            case "task_start":
                self.starts[event["task"]] = event
            case "gate_run":
                self.gate_runs.setdefault((event["task"], event["criterion"]), []).append(event)
                if event["trust"] == "observed":
                    self.gate_runs_by_log[event["evidence_path"]] = event
            case "control_pair":
                self.controls.setdefault(event["criterion"], []).append(event)
            case "delegation":
                self._delegation(event)
            case "blocker":
                self._blocker(event)
            case "refusal":
                self.refusals[event["subject"], event["stage"]] = event
            case "adaptation":
                self.adaptations.append(event)
            case "selection":
                self.selection_count += 1
            case "intervention" if event["category"] == "new_authority":
                self.checkpoint = event["question"]
            case "resource_sample":
                if "limit_id" in event:
                    self.samples[event["limit_id"]] = event
                if event["trust"] == "observed":
                    self._meter(event)

    def _meter(self, sample: Json) -> None:
        key = sample.get("limit_id"), sample["unit"]
        # Money once spent stays spent: a lower total must not lift a hold.
        highest = max(sample["value"], self.meters.get(key, sample)["value"])
        self.meters[key] = {**sample, "value": highest}

    def _delegation(self, event: Json) -> None:
        name = event["delegation_id"]
        self.delegations[name] = event
        if event["state"] == "launched":
            self.launches[name] = self.open_delegations[name] = event
        else:
            self.open_delegations.pop(name, None)

    def _blocker(self, event: Json) -> None:
        earlier = self.blocker if self.blocker and self.blocker["task"] == event["task"] else None
        if event["action"] == "raised":
            self.blocker = {key: event[key] for key in ("task", *BLOCKER_FIELDS) if key in event}
            self.blocker["since"] = earlier["since"] if earlier else event["ts"]
        elif earlier:
            self.blocker = None

    def _statement(self, event: Json) -> None:
        text, seq = event["statement"].strip(), event["seq"]
        if found := INVARIANT.fullmatch(text):
            self.invariants.setdefault(found[1], []).append(Finding(seq, found[2], found[3] or ""))
        elif found := REVIEW.fullmatch(text):
            self.review = Finding(seq, found[1], found[2] or "")
        elif found := LIMIT.fullmatch(text):
            self.limit_marks[found[2]] = Finding(seq, found[1], found[3] or "")
        elif found := RESERVATION.fullmatch(text):
            self.settlements.setdefault(found[1], Finding(seq, found[2], found[3] or ""))
        elif found := TASK_COMPLETED.fullmatch(text):
            self.confirmations[found[1]] = seq
        elif event["actor"]["kind"] == "human":
            if found := CONSENT.fullmatch(text):
                self.consents.add(found[1].strip())
            elif found := CHECKPOINT.fullmatch(text):
                self.checkpoint_tasks[found[2].strip()] = found[1].split(",")
            elif found := TASK_SIGNOFF.fullmatch(text):
                self.confirmations[found[1]] = seq


def _interned(value: Any) -> Any:
    """Return a copy that shares its keys and texts with those of other events."""
    if isinstance(value, dict):
        return {sys.intern(key): _interned(item) for key, item in value.items()}
    return sys.intern(value) if isinstance(value, str) else value
