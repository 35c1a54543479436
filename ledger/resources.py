"""The resource envelope: what is spent, what is enforced, holds and reservations."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from ledger.addons import check_abilities
from ledger.contract import Limit
from ledger.encoding import Json
from ledger.errors import LedgerError, Refused
from ledger.history import History
from ledger.model import moment
from ledger.records import Records, transaction

# The first pattern that a limit's unit contains says what counts it.
_FAMILIES = (
    ("meter_spend", r"usd|\$|cost"),
    ("meter_tokens", r"token"),
    ("time", r"hour|wall|time|(^|\s)h"),
    ("retries", r"retr|attempt"),
    ("selections", r"call|dispatch|invocation"),
)
_METERS = ("meter_spend", "meter_tokens")


@dataclass(frozen=True)
class LimitState:
    """One limit. `meter` is the host ability that it needs; `spent` is None when unknown."""

    id: str
    unit: str
    limit: float
    reserve: float
    spent: float | None
    pending: float
    meter: str | None
    enforced: bool
    mode: str
    over_ceiling: bool
    held: bool


@dataclass(frozen=True)
class Quantity:
    """A measured value with its source, or None with the reason why there is none."""

    value: float | None
    unit: str
    source: str | None = None
    reason: str | None = None


def limits(records: Records, abilities: Collection[str]) -> list[LimitState]:
    check_abilities(dict.fromkeys(abilities, True))
    return [_state(records.history, limit, abilities) for limit in records.contract.limits.values()]


def routing(records: Records, abilities: Collection[str]) -> Json:
    check_abilities(dict.fromkeys(abilities, True))

    def posture(grant: str, ability: str, allowed: str, otherwise: str) -> Json:
        missing = []
        if grant not in records.contract.permissions.granted:
            missing.append(f"contract grant {grant}")
        if ability not in abilities:
            missing.append(f"host capability {ability}")
        return {"posture": otherwise if missing else allowed, "missing": missing}

    return {
        "model": posture("model_routing", "model_routing", "switching_authorized", "fixed_model"),
        "parallel": posture(
            "agent_delegation", "subagents", "parallel_authorized", "sequential_only"
        ),
    }


def usage(records: Records, instructions: Iterable[Path]) -> dict[str, Quantity]:
    """Four quantities, each from its own source. None is ever derived from another."""
    history = records.history
    wall_time = Quantity(None, "seconds", reason="the journal has fewer than two events")
    if (seconds := _elapsed_seconds(history)) is not None:
        wall_time = Quantity(seconds, "seconds", source="the journal's first and last events")
    return {
        "instruction_bytes": _instruction_bytes(list(instructions)),
        "tokens": _metered(history, "meter_tokens", "tokens", "no token meter was read"),
        "money": _metered(history, "meter_spend", "USD", "no spend meter was read"),
        "wall_time": wall_time,
    }


@transaction
def mark_limit(records: Records, limit: str, state: str, detail: str) -> Json:
    """Record `exhausted` or `recovered`, unless that is the limit's state already."""
    records.contract.limit(limit)
    latest = records.history.limit_marks.get(limit)
    if latest and latest.state == state:
        return records.journal.at(latest.seq)
    return _record_statement(records, f"LIMIT: {state} {limit}", detail)


@transaction
def settle(records: Records, key: str, disposition: str, detail: str) -> Json:
    if disposition not in ("released", "committed"):
        raise LedgerError(f"a reservation is released or committed, not {disposition!r}")
    settled = records.history.settlements.get(key)
    if settled is None:
        check_reservation(records, key)
        return _record_statement(records, f"RESERVATION: {key}: {disposition}", detail)
    if settled.state != disposition:
        raise Refused(f"reservation {key} was already {settled.state} at seq {settled.seq}")
    return records.journal.at(settled.seq)


def check_reservation(records: Records, key: str) -> None:
    """Refuse to settle a reservation that does not exist yet, as it would never count."""
    history = records.history
    reservations = _reservations(history)
    if key not in reservations:
        unsettled = ", ".join(name for name in reservations if name not in history.settlements)
        raise LedgerError(f"there is no reservation {key!r}; unsettled: {unsettled or 'none'}")


def check_sample(records: Records, sample: Json) -> None:
    limit = records.contract.limits.get(sample["limit_id"])
    if limit and {_family(limit.unit), _family(sample["unit"])} == set(_METERS):
        raise LedgerError(f"the limit {limit.id} counts {limit.unit}, not {sample['unit']}")


def with_detail(statement: str, detail: str) -> str:
    # DWP's grammars match a single line.
    one_line = " ".join(detail.split())
    return f"{statement}: {one_line}" if one_line else statement


def _reservations(history: History) -> dict[str, Json]:
    authorized = (event for event in history.adaptations if event["decision"] == "authorized")
    return {f"seq-{e['seq']}": e["resource_impact"] for e in authorized if "resource_impact" in e}


def _record_statement(records: Records, statement: str, detail: str) -> Json:
    payload = {"statement": with_detail(statement, detail), "trust": "asserted"}
    return records.write("observation", payload)


def _family(unit: str) -> str | None:
    return next((name for name, words in _FAMILIES if re.search(words, unit.lower())), None)


def _state(history: History, limit: Limit, abilities: Collection[str]) -> LimitState:
    family = _family(limit.unit)
    meter = family if family in _METERS else None
    meters = history.meters.items()
    samples = [event for key, event in meters if key[0] == limit.id or key == (None, limit.unit)]
    sample = _latest(samples)
    if meter or family is None:
        spent = max((event["value"] for event in samples), default=None)
    else:
        spent = _counted(history, family, limit.unit)
    if limit.enforcement == "advisory":
        mode = "advisory: the contract declares it so"
    elif family is None:
        mode = f"advisory: nothing counts the unit {limit.unit!r}"
    elif meter is None:
        mode = "enforced: counted from the journal"
    elif meter not in abilities:
        mode = f"advisory: the host lacks the ability {meter}"
    elif sample is None:
        mode = "enforced: on pending use only, until the meter is first read"
    else:
        mode = f"enforced: metered by {sample['source']}"
    enforced = mode.startswith("enforced")
    counted_to = (sample["seq"] if sample else 0) if meter else history.last_seq
    pending = _pending(history, limit.unit, counted_to)
    mark = history.limit_marks.get(limit.id)
    return LimitState(
        id=limit.id,
        unit=limit.unit,
        limit=limit.limit,
        reserve=limit.reserve,
        spent=spent,
        pending=pending,
        meter=meter,
        enforced=enforced,
        mode=mode,
        # Rounded, so that 0.1 + 0.2 is not over a ceiling of 0.3.
        over_ceiling=enforced
        and round((spent or 0) + pending + limit.reserve - limit.limit, 9) > 0,
        held=limit.enforcement == "enforced" and mark is not None and mark.state == "exhausted",
    )


def _counted(history: History, family: str, unit: str) -> float:
    if family == "retries":
        return sum(len(runs) - 1 for runs in history.gate_runs.values())
    if family == "selections":
        return history.selection_count
    scales = (("sec", 1), ("min", 60), ("day", 86400))
    per_unit = next((seconds for word, seconds in scales if word in unit.lower()), 3600)
    return (_elapsed_seconds(history) or 0) / per_unit


def _pending(history: History, unit: str, counted_to: int) -> float:
    """Reserved use. A committed reservation leaves once the counter has been read after it."""
    total = 0.0
    for key, impact in _reservations(history).items():
        if impact["unit"] != unit:
            continue
        settled = history.settlements.get(key)
        if settled is None or (settled.state == "committed" and settled.seq > counted_to):
            total += impact["declared"]
    return total


def _elapsed_seconds(history: History) -> float | None:
    if history.event_count < 2:
        return None
    first, last = map(moment, (history.first_ts, history.last_ts))
    return (last - first).total_seconds()


def _latest(events: Iterable[Json]) -> Json | None:
    return max(events, key=lambda event: event["seq"], default=None)


def _metered(history: History, family: str, unit: str, reason: str) -> Quantity:
    sample = _latest(event for event in history.meters.values() if _family(event["unit"]) == family)
    if sample is None:
        return Quantity(None, unit, reason=reason)
    return Quantity(sample["value"], sample["unit"], source=sample["source"])


def _instruction_bytes(files: list[Path]) -> Quantity:
    if not files:
        return Quantity(None, "bytes", reason="no instruction file was named")
    if missing := [path for path in files if not path.is_file()]:
        return Quantity(None, "bytes", reason=f"{missing[0]} does not exist")
    total = sum(path.stat().st_size for path in files)
    return Quantity(total, "bytes", source=f"the sizes of {len(files)} instruction file(s)")
