"""Random sequences of operations, by two ledgers on one folder."""

import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from ledger import LedgerError, Refused
from tests.ledger.plans import DIGEST, INVARIANT, Plan, adaptation, task
from tests.support.schemas import schema, shared, validate, validate_record

SEEDED = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
NAMES = "abc"


def gate(plan, ledger, name, passing):
    path = plan.repo / f"{name}.txt"
    path.touch() if passing else path.unlink(missing_ok=True)
    ledger.gate(f"T-{name}", f"AC-{name}", reuse=True)


def launch(plan, ledger, name, flag):
    request = {"transport": "headless", "via": "builtin", "prompt_digest": DIGEST}
    ledger.launch(f"T-{name}", delegation_id=f"{name}{flag}", worktree="../lane", **request)


def amend(plan, ledger, name, flag):
    draft = ledger.contract
    draft["acceptance"]["criteria"][NAMES.index(name)]["statement"] += " Again."
    ledger.amend(draft, authority="Ada", reason="Stricter.")


def tear(plan, ledger, name, flag):
    if plan.journal.read_bytes()[-2:] in (b"}\n", b""):
        plan.append_bytes(b'{"torn\n' if flag else b'{"torn')


def reserve(plan, ledger, name, flag):
    impact = {"declared": 4, "unit": "USD"}
    key = ledger.append("adaptation", adaptation(resource_impact=impact))["seq"]
    if flag:
        ledger.settle(f"seq-{key}", "committed")


OPERATIONS = {
    "start": lambda plan, ledger, name, flag: ledger.start(f"T-{name}"),
    "restart": lambda plan, ledger, name, flag: plan.cli(
        "start", "--task", f"T-{name}", "--restart"
    ),
    "gate": gate,
    "complete": lambda plan, ledger, name, flag: ledger.complete(f"T-{name}"),
    "signoff": lambda plan, ledger, name, flag: ledger.signoff(
        f"AC-{name}", evidence_path="README.md", authority="Ada"
    ),
    "launch": launch,
    "collect": lambda plan, ledger, name, flag: ledger.collect(f"{name}{flag}", "completed"),
    "cancel": lambda plan, ledger, name, flag: ledger.cancel(f"{name}{flag}"),
    "invariant": lambda plan, ledger, name, flag: ledger.observe(
        f"INV-api: {'pass' if flag else 'fail'}"
    ),
    "limit": lambda plan, ledger, name, flag: (ledger.exhaust if flag else ledger.recover)("spend"),
    "sample": lambda plan, ledger, name, flag: ledger.sample(
        "spend", 7.5 * flag, "USD", source="meter", evidence_path="README.md"
    ),
    "block": lambda plan, ledger, name, flag: ledger.block(
        f"T-{name}", reason="Stuck.", needs="Help", escalation="C3"
    ),
    "unblock": lambda plan, ledger, name, flag: ledger.unblock(f"T-{name}"),
    "reserve": reserve,
    "amend": amend,
    "roll": lambda plan, ledger, name, flag: ledger.roll(),
    "tear": tear,
}
STEPS = st.lists(
    st.tuples(
        st.sampled_from([*OPERATIONS, "gate", "gate", "launch", "invariant"]),
        st.integers(0, 1),
        st.sampled_from(NAMES),
        st.booleans(),
    ),
    min_size=12,
    max_size=30,
)
# Few random sequences are tried, and this one has what they may miss.
EVERY_OPERATION = [
    (operation, number % 2, name, flag)
    for name, flag in (("a", False), ("b", True))
    for number, operation in enumerate(["launch", *OPERATIONS])
]


def play(scratch, steps, generation=8):
    """Run the steps, checking after each that history only grew."""
    plan = Plan(
        Path(scratch, "repo"),
        [task("a"), task("b"), task("c", needs=["b"])],
        criteria={"AC-b": {"accepted_evidence": ["observed", "asserted"]}},
        invariants=[INVARIANT],
        generation=generation,
    )
    ledgers = [plan.ledger, plan.open()]
    for name in "ab":
        plan.ledger.start(f"T-{name}")
    plan.ledger.observe("INV-api: pass")
    seen = []
    for operation, writer, name, flag in steps:
        with suppress(Refused):
            OPERATIONS[operation](plan, ledgers[writer], name, flag)
        events = ledgers[writer].events()
        assert events[: len(seen)] == seen
        seen = events
    return plan, ledgers


def state(ledger):
    meter = {"meter_spend"}
    contexts = [ledger.context(item["id"]) for item in ledger.contract["tasks"]]
    return ledger.events(), ledger.snapshot(), ledger.holds(meter), ledger.limits(meter), contexts


def has_standing_pass(events, name):
    """Worked out from the events alone, with none of the ledger's code."""
    passed = False
    for event in events:
        if event["type"] == "gate_run" and event["task"] == f"T-{name}":
            passed = event["exit_code"] == 0
        restarted = event["type"] == "task_start" and event["task"] == f"T-{name}"
        if restarted or f"AC-{name}" in event.get("evidence_invalidated", []):
            passed = False
    return passed


@settings(SEEDED, max_examples=5)
@given(STEPS)
@example(EVERY_OPERATION)
def test_replay_gives_the_same_state_and_the_rules_hold(steps):
    with tempfile.TemporaryDirectory() as scratch:
        plan, ledgers = play(scratch, steps)
        assert state(ledgers[0]) == state(ledgers[1]) == state(plan.open())
        events = plan.ledger.events()
        assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
        lives = defaultdict(list)
        for event in events:
            if event["type"] == "delegation":
                lives[event["delegation_id"]].append(event["state"] == "launched")
        assert all(life in ([True], [True, False]) for life in lives.values())
        for name, shown in zip(NAMES, plan.ledger.snapshot()["tasks"], strict=True):
            assert shown["criteria"][0]["satisfied"] == has_standing_pass(events, name)
            assert shown["status"] != "completed" or has_standing_pass(events, name)


@pytest.mark.parametrize("generation", [7, 8])
def test_every_journal_validates(generation):
    schema(f"dwp/journal-event-v{generation}.schema.json")

    @settings(SEEDED, max_examples=3)
    @given(STEPS)
    @example(EVERY_OPERATION)
    def check(steps):
        with tempfile.TemporaryDirectory() as scratch:
            plan, _ = play(scratch, steps, generation)
            for record in [*plan.open().events(), plan.ledger.snapshot()]:
                validate_record(record)

    check()


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)
PAYLOADS = {
    "observation": {"statement": "seen", "trust": "asserted", "evidence_path": "README.md"},
    "resource_sample": {"source": "meter", "value": 1, "unit": "USD", "limit_id": "spend"},
    "task_start": {"task": "T-a", "fingerprint": {"revision": "none", "dirty": ""}},
    "refusal": {"subject": "T-a", "stage": "gate", "reason": "no", "proposal": 1},
    "adaptation": adaptation(resource_impact={"declared": 1, "unit": "USD"}),
}
FIELDS = [(kind, field) for kind, payload in PAYLOADS.items() for field in payload]


def test_any_payload_is_refused_cleanly_or_validates(plan):
    shared("schemas/dwp")

    @settings(SEEDED, max_examples=100)
    @given(st.sampled_from(FIELDS), VALUES)
    def check(place, value):
        kind, field = place
        with suppress(LedgerError):
            event = plan.ledger.append(kind, PAYLOADS[kind] | {field: value})
            validate(event, "dwp/journal-event-v7.schema.json")

    check()
    assert state(plan.open()) == state(plan.ledger)
