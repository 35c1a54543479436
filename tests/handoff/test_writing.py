import json
import re
import signal
import stat
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from markdown_it import MarkdownIt

import handoff
from handoff import (
    HandoffError,
    PacketRefused,
    all_packets,
    describe_packet,
    packet_status,
    pending_packets,
    read_packet,
)
from tests.support.schemas import validate

TOKEN = "ghp_" + "a1" * 18
LEAD_FIELDS = {
    "task": "lead",
    "step": "landing",
    "reason": "lead_handover",
    "from": {"pane": "local:l:1", "agent": "claude", "vendor": "anthropic", "profile": None},
    "lead": None,
    "epoch": 3,
    "lanes": ({"address": "local:a:1", "task": "T-a", "pid": None},),
}


@pytest.mark.parametrize("changes", [{}, {"step": None}, LEAD_FIELDS])
def test_packets_conform_to_the_published_schema(desk, changes):
    validate(json.loads(desk.write(**changes).read_text()), "dwp/dwp-handoff-v1.schema.json")


def test_a_packet_is_a_private_file_in_dwps_encoding(desk):
    desk.folder.mkdir(mode=0o755, parents=True)
    path = desk.write(**LEAD_FIELDS, done=["résumé \ud800"])
    packet = read_packet(path)

    assert re.fullmatch(r"\d{8}T\d{12}Z-lead\.json", path.name)
    assert path.read_text() == json.dumps(packet.as_dict(), indent=2, sort_keys=True) + "\n"
    assert (packet.plan, packet.contract_id, packet.epoch) == ("PLAN_001_demo", "c1", 3)
    assert (packet.author.vendor, packet.lanes) == ("anthropic", list(LEAD_FIELDS["lanes"]))
    assert stat.S_IMODE(desk.folder.stat().st_mode) == 0o700
    modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in desk.folder.iterdir()}
    assert modes == {path.name: 0o600, "HANDOFF.md": 0o600}


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"head": "abc"}, "'head' is not a field"),
        ({"next": []}, "'next'.*at least 1"),
        ({"next": "go on"}, "'next'.*list"),
        ({"reason": "crash"}, "'reason'.*usage_limit"),
        ({"task": ""}, "'task'"),
        ({"epoch": True}, "'epoch'"),
        ({"from": {}}, "'from.pane'"),
        ({"from": {"pane": " "}}, "'from.pane'"),
        ({"from": {"pane": "a:1", "mood": "tired"}}, "'from.mood'"),
        ({"done": [float("nan")]}, "plain JSON"),
        ({"done": [b"bytes"]}, "plain JSON"),
        ({"done": ["x" * 1024 * 1024]}, "may take 1048576 bytes"),
        ({"done": nested(40)}, "32 levels"),
        ({"done": nested(100_000)}, "plain JSON"),
    ],
)
def test_bad_fields_are_named_and_nothing_is_written(desk, changes, cause):
    with pytest.raises(HandoffError, match=cause):
        desk.write(**changes)
    assert not desk.folder.exists()


def test_a_missing_plan_or_a_blocked_folder_is_named(desk):
    with pytest.raises(HandoffError, match="JSON object"):
        handoff.write_packet(desk.plan, desk.checkout, ["next"])
    desk.folder.parent.touch()
    with pytest.raises(HandoffError, match="cannot write the packet"):
        desk.write()
    desk.plan = desk.plan / "absent"
    with pytest.raises(HandoffError, match="no plan folder"):
        desk.write()


@pytest.mark.parametrize(
    "changes",
    [
        {"next": [f"use {TOKEN}"]},
        {"step": TOKEN},
        {"decisions": [{"why": [{"deep": TOKEN}]}]},
        {"decisions": [{TOKEN: 1}]},
        {"decisions": [{"DB_PASSWORD": TOKEN[4:]}]},
        {"from": {"pane": "a:1", "profile": TOKEN}},
        {"reason": TOKEN},
    ],
)
def test_a_secret_is_refused_without_being_repeated(desk, changes):
    earlier = desk.write()
    before = desk.records()
    with pytest.raises(PacketRefused, match="nothing was written") as refusal:
        desk.write(**changes)
    assert TOKEN[4:] not in "".join(traceback.format_exception(refusal.value))
    assert (desk.records(), pending_packets(desk.plan)) == (before, [earlier])


def test_a_variables_value_is_refused_in_notes_but_not_in_names(desk):
    options = {"env": {"DB_PASSWORD": "swordfish"}}
    with pytest.raises(PacketRefused, match="the value of DB_PASSWORD"):
        desk.write(options, next=["log in with swordfish"])
    (desk.checkout / "swordfish.py").touch()
    assert read_packet(desk.write(options, task="T-swordfish")).dirty == ["swordfish.py"]


def test_another_host_needs_a_clean_and_pushed_checkout(desk, tmp_path):
    desk.git("init", "-q", "--bare", tmp_path / "origin.git")
    desk.git("remote", "add", "origin", tmp_path / "origin.git")
    desk.git("push", "-qu", "origin", "main")
    (desk.checkout / "draft.py").touch()
    with pytest.raises(PacketRefused, match=r"uncommitted.*draft\.py"):
        desk.write({"cross_host": True})
    desk.commit("draft.py")
    with pytest.raises(PacketRefused, match="push it first"):
        desk.write({"cross_host": True})
    desk.git("push", "-q")
    assert all_packets(desk.plan) == []
    assert read_packet(desk.write({"cross_host": True})).pushed


def test_a_packet_supersedes_only_its_own_tasks(desk):
    first, other, second = desk.write(task="a b"), desk.write(task="a/b"), desk.write(task="a b")
    assert all_packets(desk.plan) == [first, other, second]
    assert pending_packets(desk.plan) == [other, second]
    assert pending_packets(desk.plan, "a b") == [second]
    record = json.loads(first.with_suffix(".superseded.json").read_text())
    assert (set(record), record["by"]) == ({"superseded_at", "by"}, second.name)


@pytest.mark.parametrize("task", ["x.accepted", "x.superseded", "../../up", "é" * 300, "T" * 300])
def test_any_task_name_gives_a_findable_packet(desk, task):
    path = desk.write(task=task)
    assert path.parent == desk.folder
    assert pending_packets(desk.plan, task) == [path]


def test_a_new_packet_is_newest_although_the_clock_went_back(desk):
    future = desk.write().rename(desk.folder / "29990101T000000999999Z-T-a.json")
    path = desk.write()
    assert all_packets(desk.plan) == [future, path]
    assert pending_packets(desk.plan) == [path]


def test_racing_writers_lose_no_packet_and_leave_one_pending(desk):
    with ThreadPoolExecutor(6) as pool:
        paths = sorted(pool.map(lambda step: desk.write(step=step), "abcdef"))
    assert sorted(read_packet(path).step for path in paths) == list("abcdef")
    assert pending_packets(desk.plan) == paths[-1:]
    assert len(list(desk.folder.glob("*.superseded.json"))) == 5
    assert paths[-1].name in (desk.folder / "HANDOFF.md").read_text()


WRITE_AND_DIE = """
import json, os, signal, sys
from pathlib import Path
from handoff import write_packet

plan, checkout, fields, syncs_left = sys.argv[1:]
countdown = iter(range(int(syncs_left), -1, -1))
os.fsync = lambda descriptor: next(countdown) or os.kill(os.getpid(), signal.SIGKILL)
write_packet(Path(plan), Path(checkout), json.loads(fields), contract_id="c1")
"""


@pytest.mark.parametrize(("syncs", "survivor"), [(0, "old"), (1, "new"), (2, "new"), (3, "new")])
def test_a_writer_killed_at_any_sync_leaves_exactly_one_whole_packet_pending(desk, syncs, survivor):
    desk.write(step="old")
    arguments = [desk.plan, desk.checkout, json.dumps(desk.fields(step="new")), str(syncs)]
    writer = subprocess.run([sys.executable, "-c", WRITE_AND_DIE, *arguments])
    assert writer.returncode == -signal.SIGKILL
    assert [read_packet(path).step for path in pending_packets(desk.plan)] == [survivor]
    assert desk.accept().step == survivor
    assert pending_packets(desk.plan) == []


@pytest.mark.parametrize("content", [b"", b'{"task": "T-a"', b"[]", b"\xff\xfe\x00", b"[" * 10**5])
def test_a_damaged_packet_blocks_only_its_task_and_can_be_replaced(desk, content):
    damaged = desk.write()
    damaged.write_bytes(content)
    desk.write(task="T-b")
    assert desk.accept(task="T-b").task == "T-b"
    with pytest.raises(HandoffError, match=damaged.name):
        desk.accept(task="T-a")
    assert handoff.must_not_resume(desk.plan, "local:a:9", "T-a") == damaged

    desk.write()
    assert desk.accept().task == "T-a"
    assert (packet_status(damaged), damaged.read_bytes()) == ("superseded", content)


def test_the_view_shows_every_pending_packet_and_keeps_text_as_text(desk):
    hostile = "```\n# Heading\r<script>x</script> ![a](b) \x1b[2J\u202e\n\n---"
    (desk.checkout / "<b>\n# name").touch()
    path = desk.write(next=[hostile], step=hostile, decisions=[{"why": hostile}])
    desk.write(task="T-b")
    view = (desk.folder / "HANDOFF.md").read_text()

    assert describe_packet(path) in view
    assert view.count("## Packet (pending)") == 2
    assert view.replace("\n", "").isprintable()
    prose = [token.content for token in MarkdownIt().parse(view) if token.type != "code_block"]
    assert not re.search("Heading|script|name|`", "".join(prose))
    assert r"\x1b[2J" in view


def test_a_view_that_cannot_be_written_does_not_undo_the_handoff(desk):
    (desk.folder / "HANDOFF.md").mkdir(parents=True)
    path = desk.write()
    desk.accept()
    assert packet_status(path) == "accepted"
    assert not list(desk.folder.glob(".tmp-*"))
