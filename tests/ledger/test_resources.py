import json

import pytest

from ledger import LedgerError, Refused
from tests.ledger.plans import GRANTS, SPEND, adaptation

METER = {"meter_spend"}


def spend(plan, dollars):
    plan.ledger.sample("spend", dollars, "USD", source="the agent", evidence_path="README.md")


def reserve(plan, dollars, **fields):
    impact = {"declared": dollars, "unit": "USD"}
    event = plan.ledger.append("adaptation", adaptation(resource_impact=impact, **fields))
    return f"seq-{event['seq']}"


def limit(plan, abilities=METER):
    return plan.ledger.limits(abilities)[0]


def test_host_abilities_are_a_closed_set(plan):
    for act in (plan.ledger.limits, plan.ledger.holds, plan.ledger.routing):
        with pytest.raises(LedgerError, match="'mind_reading' is not a host ability"):
            act({"mind_reading"})
    with pytest.raises(LedgerError, match="true or false"):
        plan.ledger.abilities({"subagents": "yes"})


def test_a_limit_is_enforced_only_with_a_real_meter(plan):
    spend(plan, 11)
    assert limit(plan, ()).mode == "advisory: the host lacks the ability meter_spend"
    assert plan.ledger.holds() == []
    assert limit(plan).mode == "enforced: metered by the agent"
    assert [hold.reason for hold in plan.ledger.holds(METER)] == [
        "spend is over its ceiling: 11 of 10 USD"
    ]


def test_an_asserted_sample_moves_no_meter(plan):
    claim = {"limit_id": "spend", "value": 0, "unit": "USD", "source": "my estimate"}
    plan.ledger.append("resource_sample", claim)
    assert limit(plan).spent is None
    spend(plan, 11)
    plan.ledger.append("resource_sample", claim)
    assert limit(plan).over_ceiling


@pytest.mark.parametrize(
    ("terms", "mode"),
    [
        ({"enforcement": "advisory"}, "advisory: the contract declares it so"),
        ({"unit": "bananas"}, "advisory: nothing counts the unit 'bananas'"),
        ({"unit": "tokens"}, "advisory: the host lacks the ability meter_tokens"),
    ],
)
def test_an_advisory_limit_says_why_and_holds_nothing(make_plan, terms, mode):
    plan = make_plan(limits=[SPEND | terms])
    plan.ledger.sample("spend", 11, limit(plan).unit, source="meter", evidence_path="README.md")
    assert (limit(plan).mode, plan.ledger.holds(METER)) == (mode, [])


def test_retries_dispatches_and_time_are_counted_from_the_journal(make_plan):
    units = ("retries", "dispatches", "wall minutes")
    plan = make_plan(
        limits=[SPEND | {"id": f"l{n}", "unit": unit, "limit": 1} for n, unit in enumerate(units)]
    )
    plan.ledger.start("T-a")
    for _ in range(3):
        plan.ledger.gate("T-a", "AC-a")
    plan.ledger.append("selection", {"task": "T-a", "priority_boost": False})
    events = [event | {"ts": "2026-01-01T00:00:00Z"} for event in plan.ledger.events()]
    events[-1]["ts"] = "2026-01-01T01:30:00Z"
    plan.journal.write_text("".join(json.dumps(event) + "\n" for event in events))
    assert [state.spent for state in plan.ledger.limits()] == [2, 1, 90]
    assert [hold.subject for hold in plan.ledger.holds()] == ["l0", "l2"]


def test_a_reserve_lowers_the_ceiling(make_plan):
    plan = make_plan(limits=[SPEND | {"reserve": 2}])
    spend(plan, 8)
    assert plan.ledger.holds(METER) == []
    spend(plan, 8.01)
    (hold,) = plan.ledger.holds(METER)
    plan.give(hold, "--human-note", plan.human_note())
    assert plan.ledger.holds(METER) == []


def test_exhausted_holds_dispatch_until_recovered_every_time(plan):
    for _ in range(2):
        first = plan.ledger.exhaust("spend", "the budget\nis gone")
        assert first["statement"] == "LIMIT: exhausted spend: the budget is gone"
        assert plan.ledger.exhaust("spend", "still gone") == first
        (hold,) = plan.ledger.holds()
        plan.give(hold)
        assert plan.ledger.holds() == []
    with pytest.raises(LedgerError, match="no limit 'time' is declared"):
        plan.ledger.exhaust("time")


def test_pending_use_counts_until_it_is_settled(plan):
    spend(plan, 4)
    released, committed = reserve(plan, 3), reserve(plan, 5)
    reserve(plan, 100, decision="refused", reason="too dear")
    assert (limit(plan).pending, limit(plan).over_ceiling) == (8, True)
    plan.ledger.settle(released, "released")
    plan.ledger.settle(committed, "committed")
    assert (limit(plan).pending, limit(plan).over_ceiling) == (5, False)
    spend(plan, 9)
    assert (limit(plan).spent, limit(plan).pending) == (9, 0)


def test_a_reservation_is_settled_exactly_once(plan):
    key = reserve(plan, 1)
    first = plan.ledger.settle(key, "released")
    assert plan.open().settle(key, "released", "again") == first
    with pytest.raises(Refused, match="already released"):
        plan.ledger.settle(key, "committed")
    with pytest.raises(Refused, match="already released"):
        plan.ledger.observe(f"RESERVATION: {key}: committed")
    assert plan.last() == first


@pytest.mark.parametrize(
    ("granted", "able", "posture", "missing"),
    [
        (True, True, "switching_authorized", []),
        (True, False, "fixed_model", ["host capability model_routing"]),
        (False, True, "fixed_model", ["contract grant model_routing"]),
    ],
)
def test_routing_needs_the_grant_and_the_ability(make_plan, granted, able, posture, missing):
    plan = make_plan(grants=GRANTS + ["model_routing"] * granted)
    routing = plan.ledger.routing(["model_routing", "subagents"] * able)
    assert routing["model"] == {"posture": posture, "missing": missing}
    assert routing["parallel"]["posture"] == ("parallel_authorized" if able else "sequential_only")


def test_usage_is_four_quantities_each_absent_with_its_reason(plan):
    usage = plan.ledger.usage()
    assert usage.keys() == {"instruction_bytes", "tokens", "money", "wall_time"}
    assert all(item.value is None and item.reason for item in usage.values())
    spend(plan, 2.5)
    usage = plan.ledger.usage([plan.folder / "README.md"])
    assert (usage["instruction_bytes"].value, usage["money"].value) == (7, 2.5)
    assert usage["wall_time"].value is not None
    assert (usage["tokens"].value, usage["tokens"].reason) == (None, "no token meter was read")


def test_no_later_sample_lifts_a_hold(plan):
    spend(plan, 11)
    spend(plan, 0)
    plan.ledger.sample("spend", 0, "usd", source="another", evidence_path="README.md")
    assert [hold.subject for hold in plan.open().holds(METER)] == ["spend"]


def test_tokens_are_not_counted_as_money(plan):
    with pytest.raises(LedgerError, match="counts USD, not tokens"):
        plan.ledger.sample("spend", 9000, "tokens", source="meter", evidence_path="README.md")
    assert limit(plan).spent is None


def test_the_largest_total_still_gives_a_hold(make_plan):
    plan = make_plan(limits=[SPEND | {"limit": 1e308}])
    spend(plan, 1.7e308)
    (hold,) = plan.ledger.holds(METER)
    plan.give(hold, "--human-note", plan.human_note())
    assert plan.ledger.holds(METER) == []


def test_only_a_reservation_that_exists_is_settled(plan):
    assert reserve(plan, 1) == "seq-2"
    with pytest.raises(LedgerError, match="no reservation 'seq-3'; unsettled: seq-2"):
        plan.ledger.settle("seq-3", "released")
    with pytest.raises(LedgerError, match="no reservation 'seq-4'"):
        plan.ledger.observe("RESERVATION: seq-4: released")
    assert plan.last()["seq"] == 2
