"""`project`, `roll` and `export`."""

import hashlib
import json

import pytest

from ledger import Ledger, LedgerError


def test_the_snapshot_is_derived_and_never_read(plan):
    plan.finish("a")
    state = plan.ledger.project()
    assert [item["status"] for item in state["tasks"]] == ["completed", "pending"]
    path = plan.folder / "state.json"
    written = path.read_bytes()
    assert json.loads(written) == state
    path.write_text("edited by hand")
    plan.open().project()
    assert path.read_bytes() == written


def test_samples_with_and_without_a_limit_id_project(plan):
    sample = {"source": "estimate", "value": 1, "unit": "USD"}
    plan.ledger.append("resource_sample", sample | {"limit_id": "spend"})
    with pytest.raises(LedgerError, match="needs a limit_id"):
        plan.ledger.append("resource_sample", sample)
    plan.append_unchecked("resource_sample", sample | {"trust": "asserted"})
    latest = plan.ledger.project()["resources"]["latest_samples"]
    assert latest == {"spend": {"value": 1, "seq": 2, "trust": "asserted"}}


def test_a_roll_keeps_every_event_and_names_its_range(plan):
    other = plan.open()
    plan.finish("a")
    live = plan.journal.read_bytes()
    assert plan.ledger.roll() == "journal-archive-000001-000003.ndjson"
    assert plan.ledger.roll() is None
    assert (plan.folder / "journal-archive-000001-000003.ndjson").read_bytes() == live
    assert other.observe("after the roll")["seq"] == 4
    assert plan.ledger.roll() == "journal-archive-000004-000004.ndjson"
    assert other.events() == plan.open().events() == plan.ledger.events()
    assert [event["seq"] for event in other.events(after=2)] == [3, 4]
    assert other.status("T-a") == "completed"


def test_archives_that_dwp_named_from_seq_1_are_read_in_order(plan):
    plan.ledger.roll()
    plan.ledger.observe("second")
    (plan.folder / plan.ledger.roll()).rename(plan.folder / "journal-archive-000001-000002.ndjson")
    plan.journal.unlink()
    assert plan.open().observe("third")["seq"] == 3
    assert plan.types() == ["approval", "observation", "observation"]


def test_the_snapshot_lists_archives_by_name_as_dwp_does(plan):
    for _ in range(3):
        plan.ledger.observe("more")
        newest = plan.folder / plan.ledger.roll()
    newest.rename(plan.folder / "journal-archive-000001-000004.ndjson")
    ranges = [(item["first_seq"], item["last_seq"]) for item in plan.open().snapshot()["archives"]]
    assert ranges == [(1, 2), (1, 4), (3, 3)]


def test_a_roll_that_dwp_left_half_done_is_reported(plan):
    plan.finish("a")
    (plan.folder / "journal-archive-000001-000003.ndjson").write_bytes(plan.journal.read_bytes())
    with pytest.raises(LedgerError, match="line 1: seq 1 follows seq 3"):
        plan.open()
    plan.journal.unlink()
    assert plan.open().status("T-a") == "completed"


def test_an_export_is_a_whole_plan_that_can_be_continued(plan, tmp_path):
    log = plan.finish("a").log
    plan.ledger.roll()
    plan.amend(lambda draft: draft.update(title="Amended"))
    plan.write({"report.txt": "kept", "gone.txt": ""})
    plan.write({f"{plan.folder}/analysis_results/handoff/packet.json": "{}"})
    for pointer in ("report.txt", "gone.txt"):
        plan.ledger.observe("see the file", evidence_path=pointer)
    (plan.repo / "gone.txt").unlink()
    dest = tmp_path / "backup"
    manifest = plan.ledger.export(dest)
    files = manifest["files"]
    assert {"manifest.json", "README.md", "analysis_results/handoff/packet.json", log} < set(files)
    for name, digest in files.items():
        assert hashlib.sha256((dest / name).read_bytes()).hexdigest() == digest
    assert (dest / manifest["outside_evidence"]["report.txt"]).read_text() == "kept"
    assert manifest["missing_evidence"] == ["gone.txt"]
    assert Ledger(dest).snapshot() == plan.ledger.snapshot()
    assert Ledger(dest).start("T-b")["task"] == "T-b"


def test_an_export_overwrites_only_its_own_unchanged_copy(plan, tmp_path):
    dest = tmp_path / "backup"
    plan.ledger.export(dest)
    plan.ledger.observe("later")
    plan.ledger.export(dest)
    assert Ledger(dest).observe("only in the copy")["seq"] == 3
    for target, cause in (
        (dest, "changed since it was exported"),
        (plan.repo, "neither empty nor an earlier export"),
        (plan.folder / "inside", "inside the plan folder"),
    ):
        with pytest.raises(LedgerError, match=cause):
            plan.ledger.export(target)


def test_a_second_export_overwrites_only_its_own_files(plan, tmp_path):
    dest = tmp_path / "copy"
    plan.ledger.export(dest)
    (dest / "NOTES.md").write_text("mine")
    (plan.folder / "NOTES.md").write_text("the plan's")
    with pytest.raises(LedgerError, match="not from the earlier export"):
        plan.ledger.export(dest)
    assert (dest / "NOTES.md").read_text() == "mine"
    (dest / "EXPORT_MANIFEST.json").write_text(json.dumps({"plan": plan.folder.name, "files": 3}))
    with pytest.raises(LedgerError, match="neither empty nor an earlier export"):
        plan.ledger.export(dest)
