"""Damaged, oversized and unwritable records."""

import codecs
import json
import resource
import subprocess

import pytest

from ledger import LedgerError
from tests.ledger.plans import files_of

MIB = 2**20


def nested(depth):
    return b"[" * depth + b"]" * depth


@pytest.mark.parametrize("tail", [b'{"actor":{"ki', b"\xff\xfe", b"\0" * 4096, b'{"cut\n\n'])
def test_a_torn_last_line_is_kept_repaired_and_recorded(plan, tail):
    intact = plan.journal.read_bytes()
    plan.append_bytes(tail)
    assert "TORN TAIL" in plan.cli("inspect").out
    assert plan.journal.read_bytes() == intact + tail
    plan.ledger.observe("after the crash")
    _, repair, observation = plan.open().events()
    assert (repair["type"], repair["byte_offset"]) == ("journal_repair", len(intact))
    assert observation["statement"] == "after the crash"
    (copy,) = plan.folder.glob("journal-torn-*")
    assert copy.read_bytes() == tail
    assert copy.name in repair["cause"]


def test_a_cut_at_any_byte_loses_no_complete_event(plan):
    intact = plan.journal.read_bytes()
    plan.ledger.observe("é")
    whole = plan.journal.read_bytes()
    for size in range(len(intact), len(whole) + 1, 7):
        plan.journal.write_bytes(whole[:size])
        assert len(plan.ledger.events()) == (2 if size >= len(whole) - 1 else 1)


def test_an_event_that_lacks_only_its_line_feed_is_kept(plan):
    cut = plan.journal.read_bytes()[:-1]
    plan.journal.write_bytes(cut)
    plan.ledger.observe("next")
    assert plan.types() == ["approval", "journal_repair", "observation"]
    assert plan.journal.read_bytes().startswith(cut + b"\n")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda line: line[:40], "not JSON"),
        (lambda line: b"\xff" + line, "not JSON"),
        (lambda line: b"<<<<<<< HEAD", "not JSON"),
        (lambda line: b"[]", "not a JSON object"),
        (lambda line: line.replace(b'"seq":2', b'"seq":1'), "seq 1 follows seq 1"),
        (lambda line: line.replace(b"observation", b"rumour"), "'rumour' is not one of"),
        (lambda line: line.replace(b"{", b'{"extra":1,', 1), "extra"),
        (lambda line: line.replace(b"_demo", b"_other"), "belongs to PLAN_001_other"),
        (lambda line: line.replace(b"v7.json", b"v6.json"), "generation"),
        (lambda line: b"x" * (2 * MIB), "limit of 1048576 bytes"),
        (lambda line: nested(100_000), "nests over 32"),
    ],
)
def test_damage_in_the_middle_is_reported_with_its_line_and_nothing_is_deleted(plan, damage, cause):
    plan.ledger.observe("two")
    plan.ledger.observe("three")
    first, second, third = plan.journal.read_bytes().splitlines()
    plan.journal.write_bytes(b"\n".join([first, damage(second), third, b""]))
    before = files_of(plan.folder)
    for verb in (["inspect"], ["start", "--task", "T-a"], ["roll"]):
        result = plan.cli(*verb)
        assert result.code == 1
        assert "journal.ndjson is damaged at line 2" in result.err
        assert cause in result.err
    assert files_of(plan.folder) == before


def test_an_open_ledger_goes_on_once_the_damaged_line_is_removed(plan):
    intact = plan.journal.read_bytes()
    plan.append_bytes(b"junk\nmore junk\n")
    with pytest.raises(LedgerError, match="line 2"):
        plan.ledger.observe("too early")
    plan.journal.write_bytes(intact)
    assert plan.ledger.observe("now")["seq"] == 2


def test_a_damaged_archive_is_reported(plan):
    archive = plan.folder / plan.ledger.roll()
    archive.write_bytes(archive.read_bytes()[:-9])
    with pytest.raises(LedgerError, match=f"{archive.name} is damaged at line 1"):
        plan.open()


def test_files_saved_with_a_bom_and_crlf_read_the_same(plan):
    plan.finish("a")
    clean = plan.ledger.snapshot()
    for name in ("journal.ndjson", "contract.json", "manifest.json"):
        path = plan.folder / name
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert plan.open().snapshot() == clean
    plan.ledger.observe("next")
    assert plan.types() == ["approval", "task_start", "gate_run", "observation"]


def run_with_room(plan, room, *words):
    """Run the command where no file can grow past `room` bytes, as on a disk that fills up."""
    return subprocess.run(
        plan.command(*words),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("fails_at", ["the lock", "half a line", "the snapshot", "the torn copy"])
def test_a_full_disk_fails_the_write_and_leaves_the_records_as_they_were(plan, fails_at):
    plan.ledger.project()
    if fails_at == "the torn copy":
        plan.append_bytes(b'{"cut' + b"x" * 2000)
    before = files_of(plan.folder)
    room = 0 if fails_at == "the lock" else 600
    verb = ["project"] if fails_at == "the snapshot" else ["start", "--task", "T-a"]
    result = run_with_room(plan, room, *verb)
    assert result.returncode == 1
    assert result.stderr.startswith("ERROR: cannot write")
    assert "File too large" in result.stderr
    assert files_of(plan.folder) == before
    assert plan.open(lock_timeout=0).start("T-a")["task"] == "T-a"


def test_a_repair_that_fills_the_disk_is_recorded_by_the_next_write(plan):
    plan.append_bytes(b'{"cut')
    assert run_with_room(plan, 600, "start", "--task", "T-a").returncode == 1
    plan.ledger.start("T-a")
    assert plan.types() == ["approval", "journal_repair", "task_start"]
    assert b'{"cut' in [copy.read_bytes() for copy in plan.folder.glob("journal-torn-*")]


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ({"statement": "x" * MIB}, "limit of 1048576 bytes"),
        ({"statement": json.loads(nested(40))}, "limit of 32 levels"),
        ({"statement": " "}, "must not be blank"),
        ({"statement": b"bytes"}, "not JSON data"),
        ({"statement": "fine", "mood": "good"}, "mood"),
        ({"statement": "fine", "trust": "imported", "evidence_path": "gone"}, "does not exist"),
    ],
)
def test_a_bad_event_is_refused_and_nothing_is_written(plan, payload, cause):
    with pytest.raises(LedgerError, match=cause):
        plan.ledger.append("observation", payload)
    assert plan.types() == ["approval"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b" " * (8 * MIB + 1), "limit of 8388608 bytes"),
        (lambda: nested(33), "limit of 32 levels"),
        (lambda: nested(MIB), "limit of 32 levels"),
        (lambda: b"", "not valid JSON"),
        (lambda: b"[]", "must be a JSON object"),
    ],
)
def test_a_document_past_the_limits_is_refused(plan, content, cause):
    (plan.folder / "contract.json").write_bytes(content())
    with pytest.raises(LedgerError, match=rf"contract\.json .*{cause}"):
        plan.open()


@pytest.mark.parametrize("identity", [" ", "\x1c", "x" * 101])
def test_an_identity_that_dwp_would_reject_is_refused(plan, identity):
    with pytest.raises(LedgerError, match="identity"):
        plan.ledger.append("observation", {"statement": "fine"}, actor_identity=identity)


def test_an_append_parses_no_earlier_event(plan, monkeypatch):
    for number in range(20):
        plan.ledger.append("observation", {"statement": f"n{number}"}, idempotent=True)
    parsed, loads = [], json.loads
    monkeypatch.setattr(json, "loads", lambda text: parsed.append(loads(text)) or parsed[-1])
    plan.ledger.append("observation", {"statement": "new"}, idempotent=True)
    assert [event["seq"] for event in parsed] == [21, 22]


def test_any_text_survives_a_round_trip(plan):
    text = "naïve 日本語 😀 \u2028 \x1b[2J \udcff\r\nsecond line"
    plan.ledger.observe(text)
    assert plan.open().events()[-1]["statement"] == text
    assert plan.journal.read_bytes().isascii()


def test_a_long_journal_is_read_from_any_event_on_and_as_it_was_when_asked(plan):
    ledger = plan.ledger
    for number in range(300):
        ledger.observe(f"line\n{number}")
    stored = [json.loads(line) for line in plan.journal.read_bytes().splitlines()]
    for after in (0, 1, 127, 128, 129, 256, 300, 301, 999):
        assert ledger.events(after) == stored[after:]
    asked = ledger.iter_events(250)
    for number in range(100):
        ledger.observe(f"later {number}")
    assert list(asked) == stored[250:]
