"""Plans of v6, v7 and v8, shared with a stand-in for DWP's own writer."""

import json

import pytest

from ledger import Ledger, LedgerError, allocate_plan
from tests.ledger import dwp_writer
from tests.ledger.plans import AUTONOMY, INVARIANT, adaptation, contract, task

RUN = {"command": "true", "cwd": ".", "timeout_seconds": 600, "exit_code": 0}
RUN |= {"trust": "observed", "evidence_path": "README.md"}


@pytest.fixture
def written_by_dwp(tmp_path):
    def write(*tasks, **terms):
        folder = allocate_plan(tmp_path, "demo")
        (folder / "README.md").write_text("# Demo\n")
        dwp_writer.materialize(folder, contract(folder.name, list(tasks), **terms))
        return folder

    return write


def agrees_with_dwp(ledger):
    ledger.project()
    return (ledger.folder / "state.json").read_bytes() == dwp_writer.snapshot(ledger.folder)


@pytest.mark.parametrize(("number", "manifest", "snapshot"), [(6, 6, 6), (7, 7, 6), (8, 7, 8)])
def test_a_plan_keeps_the_generation_that_it_was_made_with(make_plan, number, manifest, snapshot):
    def version(name):
        return json.loads((plan.folder / name).read_text())["schema"][-7:]

    plan = make_plan(generation=number)
    plan.finish("a")
    plan.amend(lambda draft: draft["acceptance"]["criteria"][0].update(statement="Changed."))
    other = dwp_writer.url("plan-contract", 7 if number == 8 else 8)
    with pytest.raises(LedgerError, match=f"must stay a v{number} contract"):
        plan.amend(lambda draft: draft.update(schema=other))
    assert plan.open().generation.number == number
    assert agrees_with_dwp(plan.ledger)
    assert version("manifest.json") == f"v{manifest}.json"
    assert version("state.json") == f"v{snapshot}.json"


def test_a_manifest_of_another_generation_is_refused(make_plan):
    plan = make_plan(generation=8)
    path = plan.folder / "manifest.json"
    path.write_text(path.read_text().replace("v7.json", "v6.json"))
    with pytest.raises(LedgerError, match=r"that of a v8 plan has .*plan-manifest/v7"):
        plan.open()


def test_autonomy_has_dwps_defaults_and_can_be_amended(make_plan):
    defaults = {"stall_budget": 3, "promptable": [], "notify": [], "brain": False, "queue": "none"}
    assert dict(make_plan(generation=7).ledger.autonomy) == defaults
    plan = make_plan(generation=8, autonomy={"brain": True})
    assert dict(plan.ledger.autonomy) == defaults | {"brain": True}
    plan.amend(lambda draft: draft.update(autonomy=AUTONOMY))
    plan.ledger.autonomy.promptable.clear()
    assert dict(plan.ledger.autonomy) == AUTONOMY


def test_dwp_and_the_ledger_take_turns_on_a_v8_plan(written_by_dwp):
    tasks = task("a"), task("b", needs=["a"]), task("review", needs=["b"], gate_intent=[])
    folder = written_by_dwp(*tasks, generation=8, autonomy=AUTONOMY, invariants=[INVARIANT])
    dwp_writer.append(folder, "task_start", {"task": "T-a"})
    dwp_writer.observe(folder, "INV-api: pass")
    down = {"reason": "It is down.", "needs": "A restart", "class": "C3", "resolver": "lead"}
    dwp_writer.append(folder, "blocker", {"task": "T-a", "action": "raised", **down})
    dwp_writer.append(folder, "gate_run", {"task": "T-a", "criterion": "AC-a", **RUN}, "helper")
    ledger = Ledger(folder)
    assert ledger.status("T-a") == "blocked"
    assert agrees_with_dwp(ledger)

    ledger.unblock("T-a")
    ledger.start("T-b")
    ledger.sample("spend", 2, "USD", source="meter", evidence_path="README.md")
    ledger.block("T-b", reason="Logged out.", needs="A login", escalation="C2")
    assert agrees_with_dwp(ledger)

    dwp_writer.append(folder, "blocker", {"task": "T-b", "action": "resolved"})
    dwp_writer.append(folder, "gate_run", {"task": "T-b", "criterion": "AC-b", **RUN}, "helper")
    dwp_writer.observe(folder, "INV-api: pass")
    ledger.start("T-review")
    ledger.observe("INV-api: pass")
    ledger.complete("T-review")
    assert {item["status"] for item in ledger.snapshot()["tasks"]} == {"completed"}
    assert agrees_with_dwp(ledger)


def test_a_task_without_gates_that_dwp_went_past_is_complete(written_by_dwp):
    folder = written_by_dwp(task("a", gate_intent=[]), task("b", needs=["a"]), generation=8)
    dwp_writer.append(folder, "task_start", {"task": "T-a"})
    assert Ledger(folder).status("T-a") == "in_progress"
    dwp_writer.append(folder, "task_start", {"task": "T-b"})
    assert Ledger(folder).status("T-a") == "completed"


def test_a_statement_that_we_act_on_is_written_so_that_dwp_does_too(make_plan):
    plan = make_plan(invariants=[INVARIANT])
    plan.ledger.append("adaptation", adaptation(resource_impact={"declared": 1, "unit": "USD"}))
    written = {
        "INV-api: pass\n": "INV-api: pass",
        " REVIEW: critical: a key": "REVIEW: critical: a key",
        "LIMIT: exhausted spend:no\nmoney": "LIMIT: exhausted spend: no money",
        "RESERVATION: seq-2: released:": "RESERVATION: seq-2: released",
    }
    for statement in written:
        plan.ledger.observe(statement)
    assert dwp_writer.statements(plan.folder) == list(written.values())
    assert plan.ledger.observe(" free\ntext ")["statement"] == " free\ntext "
