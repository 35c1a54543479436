import hashlib
import json
import pickle
import shutil
import stat
import subprocess
import sys

import pytest

from handoff import (
    HandoffError,
    Mismatch,
    NothingPending,
    PacketRefused,
    accepted_by,
    must_not_resume,
    pending_packets,
    read_packet,
)
from tests.support.schemas import shared


def test_acceptance_is_recorded_beside_the_untouched_packet(desk):
    (desk.checkout / "draft.py").write_text("half done")
    path = desk.write()
    content = path.read_bytes()
    assert accepted_by(path) is None

    assert desk.accept() == read_packet(path)

    sidecar = path.with_suffix(".accepted.json")
    record = json.loads(sidecar.read_text())
    assert record.pop("accepted_at").endswith("Z")
    assert record == {
        "by": "local:a:2",
        "packet": path.name,
        "packet_sha256": hashlib.sha256(content).hexdigest(),
    }
    assert stat.S_IMODE(sidecar.stat().st_mode) == 0o600
    assert (accepted_by(path), pending_packets(desk.plan)) == ("local:a:2", [])
    assert (desk.checkout / "draft.py").read_text() == "half done"


def test_the_default_is_the_newest_pending_packet_of_the_task(desk):
    with pytest.raises(NothingPending):
        desk.accept()
    first = desk.write()
    desk.write(task="T-b")
    desk.write(task="T-c")
    assert desk.accept(task="T-a", by="codex@w").task == "T-a"
    assert accepted_by(first) == "codex@w"
    assert desk.accept().task == "T-c"
    with pytest.raises(NothingPending, match="T-a"):
        desk.accept(task="T-a")


def rename_plan(desk):
    desk.plan = desk.plan.rename(desk.plan.with_name("PLAN_002_other"))


def copy_packet_elsewhere(desk):
    copy = shutil.copytree(desk.folder, desk.plan / "copy")
    return {"packet": copy / pending_packets(desk.plan)[0].name}


CHANGES = [
    ("plan", rename_plan),
    ("plan", copy_packet_elsewhere),
    ("task", lambda desk: {"task": "T-b", "packet": pending_packets(desk.plan)[0]}),
    ("contract_id", lambda desk: {"contract_id": "c2"}),
    ("branch", lambda desk: desk.git("switch", "-qc", "other")),
    ("head", lambda desk: desk.commit("later.py")),
    ("dirty", lambda desk: (desk.checkout / "extra.py").touch()),
    ("dirty", lambda desk: (desk.checkout / "draft.py").unlink()),
]


@pytest.mark.parametrize(("field", "change"), CHANGES)
def test_a_mismatch_names_the_field_and_records_nothing(desk, field, change):
    (desk.checkout / "draft.py").touch()
    desk.write()
    options = change(desk) or {}
    before = desk.records()
    with pytest.raises(Mismatch, match=field) as mismatch:
        desk.accept(**options)
    assert [text.partition(":")[0] for text in mismatch.value.differences] == [field]
    assert str(pickle.loads(pickle.dumps(mismatch.value))) == str(mismatch.value)
    assert desk.records() == before


@pytest.mark.parametrize("pane", ["local:a:1", "a:1", "laptop:a:1", " local:a:1\n", "", " "])
def test_only_a_known_other_pane_can_accept(desk, pane):
    path = desk.write()
    with pytest.raises(PacketRefused, match="successor must"):
        desk.accept(pane=pane, by="someone:else")
    assert pending_packets(desk.plan) == [path]


def test_a_settled_or_absent_packet_cannot_be_accepted(desk):
    old, new = desk.write(), desk.write()
    desk.accept()
    with pytest.raises(PacketRefused, match="superseded"):
        desk.accept(packet=old)
    with pytest.raises(PacketRefused, match="already accepted by 'local:a:2'"):
        desk.accept(packet=new, pane="local:a:3")
    with pytest.raises(HandoffError, match="No such file"):
        desk.accept(packet=desk.folder / "absent.json")


def test_the_contract_is_read_from_the_plan_unless_it_is_given(desk):
    sample = shared("samples/dwp/PLAN_v7_fixture_minimal")
    desk.plan = shutil.copytree(sample, desk.plan.with_name(sample.name))
    desk.plan.chmod(0o700)
    contract = json.loads((sample / "contract.json").read_text())
    path = desk.write({"contract_id": None})
    assert read_packet(path).contract_id == contract["contract_id"]
    with pytest.raises(Mismatch, match="contract_id"):
        desk.accept(contract_id="another")
    assert desk.accept(contract_id=None) == read_packet(path)


def test_an_acceptance_without_a_name_still_counts(desk):
    path = desk.write()
    path.with_suffix(".accepted.json").write_text('{"by": null}')
    assert (accepted_by(path), pending_packets(desk.plan)) == ("unknown", [])


# Each racer stops just before it publishes, so all of them have seen the packet pending.
RACER = """
import sys
from pathlib import Path
from handoff import PacketRefused, accept_packet

def pause(event, arguments):
    if event == "os.link":
        print("ready", flush=True)
        sys.stdin.read()

sys.addaudithook(pause)
try:
    accept_packet(Path(sys.argv[1]), Path(sys.argv[2]), pane=sys.argv[3], contract_id="c1")
except PacketRefused:
    sys.exit(3)
"""


def test_exactly_one_of_several_racing_processes_accepts(desk):
    path = desk.write()
    racers = {
        pane: subprocess.Popen(
            [sys.executable, "-c", RACER, desk.plan, desk.checkout, pane],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for pane in ("a:2", "a:3", "a:4")
    }
    first_lines = [racer.stdout.readline() for racer in racers.values()]
    for racer in racers.values():
        racer.stdin.close()
        racer.stdout.close()
    exits = {pane: racer.wait() for pane, racer in racers.items()}
    assert first_lines == [b"ready\n"] * 3
    assert sorted(exits.values()) == [0, 3, 3]
    assert exits[accepted_by(path)] == 0


def test_an_author_never_resumes_its_task(desk):
    assert must_not_resume(desk.plan, "local:a:1") is None
    path = desk.write()
    assert must_not_resume(desk.plan, "local:a:2") is None
    assert must_not_resume(desk.plan, "") == must_not_resume(desk.plan, None) == path

    desk.accept()
    assert must_not_resume(desk.plan, None) is None
    later = desk.write(**{"from": {"pane": "local:a:2"}})
    assert must_not_resume(desk.plan, "a:1", "T-a") == path
    assert must_not_resume(desk.plan, "local:a:2", "T-a") == later
    assert must_not_resume(desk.plan, "local:a:1", "T-b") is None
