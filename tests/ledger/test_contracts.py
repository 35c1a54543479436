import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger import Ledger, LedgerError, Refused, allocate_plan, materialize
from ledger.journal import Journal
from tests.ledger.plans import SPEND, contract, files_of, task


@pytest.fixture
def folder(tmp_path):
    folder = allocate_plan(tmp_path, "demo")
    (folder / "README.md").write_text("# Demo\n")
    return folder


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def stricter(draft):
    draft["tasks"][0]["gate_intent"][0]["check"] = "test -s a.txt"


def test_plan_numbers_are_never_used_twice(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        folders = sorted(pool.map(lambda _: allocate_plan(tmp_path, "demo"), range(8)))
    assert [folder.name for folder in folders] == [f"PLAN_00{n}_demo" for n in range(1, 9)]
    folders[-1].rmdir()
    assert allocate_plan(tmp_path, "demo").name == "PLAN_009_demo"
    with pytest.raises(LedgerError, match="lower-case words"):
        allocate_plan(tmp_path, "../up")


@pytest.mark.parametrize("lost", [[], ["journal.ndjson"], ["journal.ndjson", "contract.json"]])
def test_materializing_resumes_and_approves_once(plan, lost):
    for name in lost:
        (plan.folder / name).unlink()
    ledger = materialize(plan.folder, plan.draft)
    assert [event["type"] for event in ledger.events()] == ["approval"]


def test_materializing_never_replaces_a_contract(plan):
    before = files_of(plan.folder)
    with pytest.raises(LedgerError, match="never materialized twice"):
        materialize(plan.folder, plan.draft | {"title": "Another"})
    assert files_of(plan.folder) == before


def test_a_plan_needs_markdown(folder):
    (folder / "README.md").unlink()
    with pytest.raises(LedgerError, match="no markdown"):
        materialize(folder, contract(folder.name))


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"tasks": [task("a", needs=["b"]), task("b", needs=["a"])]}, "cycle"),
        ({"tasks": [task("a", needs=["gone"])]}, "unknown task T-gone"),
        ({"tasks": [task("a"), task("a")]}, "T-a is declared twice"),
        ({"tasks": [task("a", "make test")]}, "starts with 'make'"),
        ({"tasks": [task("a", "test " + "x" * 500)]}, "longer than 500"),
        ({"tasks": [task("a", "test \0")]}, "NUL"),
        ({"tasks": [task("a", touched_surface=[])]}, "touched_surface"),
        ({"criteria": {"AC-a": {"accepted_evidence": ["imported"]}}}, "neither observed"),
        ({"limits": [SPEND | {"reserve": 11}]}, "reserve of spend"),
        ({"limits": [SPEND | {"limit": float("nan")}]}, "not a JSON number"),
        ({"permissions": {"granted": ["model_routing"], "not_granted": ["model_routing"]}}, "both"),
        ({"revision": 2}, "parent_contract_id"),
        ({"title": "x" * 201}, "title is longer than 200"),
        ({"colour": "red"}, "colour"),
        ({"generation": 9}, "only v6 to v8"),
        ({"autonomy": {}}, "autonomy needs a v8 contract"),
        ({"generation": 8, "autonomy": None}, "must not be null"),
        ({"generation": 8, "autonomy": {"stall_budget": 11}}, "stall_budget"),
        ({"generation": 8, "autonomy": {"stall_budget": True}}, "stall_budget"),
        ({"generation": 8, "autonomy": {"promptable": []}}, "promptable"),
        ({"generation": 8, "autonomy": {"promptable": ["-x:w1:p1"]}}, "promptable"),
        ({"generation": 8, "autonomy": {"notify": ["email"]}}, "notify"),
        ({"generation": 8, "autonomy": {"queue": "now"}}, "queue"),
        ({"generation": 8, "autonomy": {"merge": True}}, "merge"),
    ],
)
def test_a_bad_draft_is_refused_before_anything_is_written(folder, terms, cause):
    with pytest.raises(LedgerError, match=cause):
        materialize(folder, contract(folder.name, **terms))
    assert [path.name for path in folder.iterdir()] == ["README.md"]


def test_a_contract_that_does_not_match_its_id_is_refused(plan):
    edit(plan.folder / "contract.json", title="Edited in place")
    for act in (plan.open, lambda: plan.ledger.start("T-a")):
        with pytest.raises(LedgerError, match="does not match its id"):
            act()


def test_a_contract_that_the_manifest_does_not_name_is_refused(plan):
    (plan.folder / "contract.json").write_text(json.dumps(plan.draft | {"title": "Unstamped"}))
    with pytest.raises(LedgerError, match="which is not in the folder"):
        plan.open()


def test_a_v6_plan_opens_and_stays_v6(make_plan):
    plan = make_plan(generation=6)
    plan.finish("a")
    assert plan.open().status("T-a") == "completed"
    assert {event["schema"][-7:] for event in plan.ledger.events()} == {"v6.json"}


@pytest.mark.parametrize(
    ("name", "schema"),
    [("manifest.json", "plan-manifest/v5"), ("contract.json", "plan-contract/v9")],
)
def test_other_generations_get_a_clear_refusal(plan, name, schema):
    edit(plan.folder / name, schema=f"https://deepworkplan.com/schema/{schema}.json")
    with pytest.raises(LedgerError, match=f"{schema}.*only v6 to v8"):
        plan.open()


def test_a_folder_without_a_contract_gets_a_clear_refusal(folder):
    with pytest.raises(LedgerError, match="never materialized, or it is older than v6"):
        Ledger(folder)


def test_a_contract_may_use_any_timestamp_that_dwp_accepts(make_plan):
    assert make_plan(created_at="2026-01-01 00:00:00.5z").ledger.status("T-a") == "pending"


def test_an_amendment_extends_the_chain_and_voids_only_what_it_changed(plan):
    plan.finish("a")
    plan.finish("b")
    other, first = plan.open(), plan.ledger.contract_id
    second = plan.amend(stricter)
    amendment, approval = other.events()[-2:]
    assert (amendment["contract_id"], approval["contract_id"]) == (first, second)
    assert (amendment["evidence_invalidated"], amendment["affected_tasks"]) == (["AC-a"], ["T-a"])
    assert (other.contract["revision"], other.contract["parent_contract_id"]) == (2, first)
    assert [other.status(name) for name in ("T-a", "T-b")] == ["in_progress", "completed"]
    chain = sorted(path.name for path in (plan.folder / "contracts").iterdir())
    assert chain == ["contract.r1.json", "contract.r2.json"]
    assert plan.amend(stricter) == second
    assert plan.types().count("amendment") == 1


@pytest.mark.parametrize("events_written", [0, 1, 2])
def test_an_interrupted_amendment_changes_nothing_until_it_is_resumed(
    plan, monkeypatch, events_written
):
    def append_then_crash(journal, event):
        if event["seq"] - 3 <= events_written:
            append(journal, event)
        if event["seq"] - 3 >= events_written:
            raise KeyboardInterrupt

    plan.finish("a")
    append = Journal.append
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "append", append_then_crash)
        plan.amend(stricter)
    plan.ledger = plan.open()
    assert len(plan.types()) == 3 + events_written
    assert (plan.ledger.contract["revision"], plan.ledger.status("T-a")) == (1, "completed")
    with pytest.raises(Refused, match="another amendment was interrupted"):
        plan.amend(lambda draft: draft.update(title="Something else"))
    plan.ledger.gate("T-a", "AC-a")
    plan.amend(stricter)
    assert (plan.types().count("amendment"), plan.types().count("approval")) == (1, 2)
    assert (plan.ledger.contract["revision"], plan.ledger.status("T-a")) == (2, "in_progress")


def test_an_amendment_must_change_the_live_revision(plan):
    outdated = plan.ledger.contract | {"title": "From revision 1"}
    with pytest.raises(LedgerError, match="changes nothing"):
        plan.amend(lambda draft: None)
    plan.amend(stricter)
    with pytest.raises(LedgerError, match=r"copy of contracts/contract\.r2\.json"):
        plan.ledger.amend(outdated, authority="developer", reason="late")


def test_an_amendment_cannot_orphan_recorded_runs(plan):
    plan.finish("a")
    with pytest.raises(Refused, match="T-a has recorded runs of AC-a"):
        plan.amend(lambda draft: draft["tasks"][0]["gate_intent"].clear())
    plan.amend(lambda draft: draft["tasks"].pop())
    assert [item["id"] for item in plan.ledger.snapshot()["tasks"]] == ["T-a"]


def test_a_broken_chain_is_refused(plan):
    plan.amend(stricter)
    plan.amend(lambda draft: draft.update(title="Third"))
    (plan.folder / "contracts/contract.r2.json").unlink()
    with pytest.raises(LedgerError, match="revision 3 does not follow revision 1"):
        plan.open()


def test_no_check_of_an_unapproved_revision_runs(plan):
    plan.ledger.start("T-a")
    unamended = plan.journal.read_bytes()
    plan.amend(lambda draft: draft["tasks"][0]["gate_intent"][0].update(check="test 1"))
    plan.journal.write_bytes(unamended)
    with pytest.raises(Refused, match="no approval cites"):
        plan.open().gate("T-a", "AC-a")
    assert plan.open().status("T-a") == "in_progress"
