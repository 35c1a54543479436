import pytest

from ledger import LedgerError, Refused
from tests.ledger.plans import INVARIANT, task

BY_A_PERSON = {"evidence_path": "README.md", "authority": "Ada"}


def test_a_task_is_completed_by_its_gate(plan):
    assert plan.ledger.status("T-a") == "pending"
    plan.ledger.start("T-a")
    with pytest.raises(Refused, match="AC-a has no accepted evidence"):
        plan.ledger.complete("T-a")
    assert (plan.last()["subject"], plan.last()["stage"]) == ("T-a", "gate")
    plan.finish("a")
    plan.ledger.complete("T-a")
    assert plan.ledger.status("T-a") == "completed"


def test_a_start_needs_an_approval(plan):
    plan.journal.unlink()
    with pytest.raises(Refused, match="no approval"):
        plan.ledger.start("T-a")
    assert plan.types() == ["refusal"]


def test_a_start_needs_its_prerequisites(plan):
    with pytest.raises(Refused, match="prerequisites are complete: T-a"):
        plan.ledger.start("T-b")
    with pytest.raises(Refused, match="prerequisites"):
        plan.ledger.append("task_start", {"task": "T-b"})
    plan.finish("a")
    assert plan.ledger.start("T-b")["task"] == "T-b"


def test_only_an_explicit_restart_voids_evidence(plan):
    plan.finish("a")
    plan.ledger.start("T-a", fingerprint={"revision": "other", "dirty": ""})
    assert plan.cli("start", "--task", "T-a", "--actor-identity", "someone").code == 0
    assert plan.ledger.status("T-a") == "completed"
    assert plan.cli("start", "--task", "T-a", "--restart").code == 0
    assert plan.ledger.status("T-a") == "in_progress"
    assert plan.ledger.snapshot()["tasks"][0]["criteria"][0]["stale_seqs"] == [3]


def test_a_later_failure_outweighs_a_pass(plan):
    plan.finish("a")
    (plan.repo / "a.txt").unlink()
    plan.ledger.gate("T-a", "AC-a")
    assert plan.ledger.obstacles("T-a") == ["the latest run of AC-a failed with exit code 1"]


def test_an_invariant_must_pass_after_the_start(make_plan):
    plan = make_plan(invariants=[INVARIANT])
    ledger = plan.ledger
    ledger.observe("INV-api: pass")
    plan.finish("a")
    assert ledger.obstacles("T-a") == [
        "invariant INV-api was last evaluated before the task started"
    ]
    ledger.observe("INV-api: fail: a method is gone")
    hedged = {"statement": "INV-api: pass: or so I think", "trust": "asserted"}
    plan.append_unchecked("observation", hedged)
    assert ledger.obstacles("T-a") == ["invariant INV-api failed"]
    ledger.observe("INV-api: pass")
    assert ledger.status("T-a") == "completed"


def test_an_invariant_that_fails_later_holds_dispatch_but_reopens_nothing(make_plan):
    plan = make_plan(invariants=[INVARIANT])
    plan.finish("a")
    plan.ledger.observe("INV-api: pass")
    plan.ledger.observe("INV-api: fail: a method is gone")
    assert plan.ledger.status("T-a") == "completed"
    assert [hold.reason for hold in plan.ledger.holds()] == ["INV-api failed: a method is gone"]
    with pytest.raises(Refused, match="INV-api failed"):
        plan.ledger.complete("T-a")


def test_a_signoff_closes_only_a_started_criterion_that_accepts_it(make_plan):
    plan = make_plan(criteria={"AC-a": {"accepted_evidence": ["asserted"]}})
    with pytest.raises(Refused, match="has not started"):
        plan.ledger.signoff("AC-a", **BY_A_PERSON)
    assert plan.finish("a").passed
    assert plan.ledger.status("T-a") == "in_progress"
    with pytest.raises(LedgerError, match="does not exist"):
        plan.ledger.signoff("AC-a", evidence_path="review.md", authority="Ada")
    event = plan.ledger.signoff("AC-a", **BY_A_PERSON)
    assert (event["trust"], event["actor"]) == ("asserted", {"kind": "human", "identity": "Ada"})
    assert plan.ledger.status("T-a") == "completed"
    plan.ledger.start("T-b")
    with pytest.raises(Refused, match="does not accept asserted"):
        plan.ledger.signoff("AC-b", **BY_A_PERSON)
    with pytest.raises(Refused, match="name the criterion"):
        plan.ledger.signoff(task="T-b", **BY_A_PERSON)


def test_a_task_without_gates_is_not_vacuously_complete(make_plan):
    plan = make_plan(task("a"), task("b", gate_intent=[]))
    plan.ledger.start("T-b")
    plan.ledger.observe("SIGNOFF: T-b")
    assert plan.ledger.status("T-b") == "in_progress"
    plan.ledger.signoff(task="T-b", **BY_A_PERSON)
    assert plan.ledger.status("T-b") == "completed"


def test_a_task_without_gates_is_completed_with_no_person(make_plan):
    plan = make_plan(task("a"), task("b", gate_intent=[]), invariants=[INVARIANT])
    ledger = plan.ledger
    ledger.start("T-b")
    with pytest.raises(Refused, match="INV-api was never evaluated"):
        ledger.complete("T-b")
    ledger.observe("INV-api: pass")
    assert (ledger.needs("T-b"), ledger.status("T-b")) == ([], "in_progress")
    for _ in range(2):
        ledger.complete("T-b")
    assert plan.types()[-3:] == ["refusal", "observation", "observation"]
    assert plan.open().status("T-b") == "completed"
    ledger.start("T-b", restart=True)
    ledger.observe("INV-api: pass")
    assert ledger.status("T-b") == "in_progress"


def test_an_idempotent_append_is_dropped_unless_it_says_something_new(make_plan):
    plan = make_plan(invariants=[INVARIANT])

    def say(statement):
        return plan.ledger.append("observation", {"statement": statement}, idempotent=True)["seq"]

    assert [say("same"), say("same")] == [2, 2]
    assert [say(f"INV-api: {state}") for state in ("pass", "pass", "fail", "pass")] == [3, 3, 4, 5]


def test_what_the_ledger_returns_is_the_callers_own_copy(plan):
    plan.ledger.start("T-a")["seq"] = 99
    plan.ledger.start("T-a")["seq"] = 99
    plan.ledger.contract["tasks"].clear()
    plan.ledger.snapshot()["resources"]["limits"][0].clear()
    assert plan.ledger.snapshot() == plan.open().snapshot()
    assert plan.ledger.contract == plan.open().contract


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("INV-api: failed, it changed", "its form is"),
        ("INV-apii: fail", "it declares: INV-api"),
        ("REVIEW: CRITICAL", "its form is"),
        ("LIMIT: exhausted", "its form is"),
        ("RESERVATION: seq-1 released", "its form is"),
    ],
)
def test_a_statement_that_misses_its_grammar_is_refused(make_plan, statement, message):
    plan = make_plan(invariants=[INVARIANT])
    with pytest.raises(LedgerError, match=message):
        plan.ledger.observe(statement)
    assert plan.types() == ["approval"]
