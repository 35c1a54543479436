import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from ledger import LedgerBusy, Refused
from ledger.journal import Journal
from ledger.lock import PlanLock
from ledger.records import Records
from tests.ledger import dwp_writer


def hold_lock(plan, age=0, **changes):
    lock = plan.folder / ".ledger.lock"
    lock.mkdir()
    owner = {"identity": "dwp", "pid": os.getpid(), "host": socket.gethostname()}
    (lock / "owner.json").write_text(json.dumps(owner | {"epoch_ts": time.time() - age} | changes))
    return lock


def dead_pid():
    with subprocess.Popen(["true"]) as child:
        return child.pid


def statements(plan):
    return [event["statement"] for event in plan.open().events() if "statement" in event]


def test_a_writer_that_follows_dwps_protocol_interleaves_and_nothing_is_lost(make_plan):
    plan = make_plan(generation=8)
    command = [sys.executable, Path(dwp_writer.__file__), plan.folder, "60"]
    ours = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as other:
        while other.poll() is None:
            ours.append(plan.ledger.observe(f"ours {len(ours)}")["statement"])
        theirs = other.stdout.read().splitlines()
    assert (other.returncode, len(theirs)) == (0, 60)
    recorded = statements(plan)
    assert sorted(recorded) == sorted(ours + theirs)
    assert recorded.index("dwp 59") - recorded.index("dwp 0") > 59
    assert [event["seq"] for event in plan.ledger.events()] == list(range(1, len(recorded) + 2))


def test_threads_and_other_ledgers_lose_nothing(plan):
    ledgers = [plan.ledger, plan.ledger, plan.open(), plan.open()]
    with ThreadPoolExecutor(4) as pool:
        written = pool.map(lambda n: ledgers[n % 4].observe(f"n{n}")["seq"], range(80))
        assert sorted(written) == list(range(2, 82))
    assert sorted(statements(plan)) == sorted(f"n{n}" for n in range(80))


def test_racing_collectors_give_one_terminal_state(plan):
    def collect(ledger):
        try:
            return ledger.collect("d1", "completed")
        except Refused:
            return None

    plan.ledger.start("T-a")
    plan.launch()
    with ThreadPoolExecutor(4) as pool:
        winners = list(filter(None, pool.map(collect, [plan.open() for _ in range(4)])))
    assert winners == [plan.ledger.delegation("d1")]


def test_our_lock_names_its_owner_as_dwp_expects(plan):
    lock = PlanLock(plan.folder, "us")
    lock.acquire(time.monotonic())
    owner = json.loads((plan.folder / ".ledger.lock/owner.json").read_text())
    assert owner.keys() == {"identity", "pid", "ts", "epoch_ts", "host", "started"}
    assert owner["pid"] == os.getpid()
    assert not dwp_writer.take(plan.folder / ".ledger.lock")


@pytest.mark.parametrize("owner", ["alive", "alive and old", "on another host", "not named yet"])
def test_a_lock_that_may_be_in_use_is_not_taken(plan, owner, monkeypatch):
    foreign = {"pid": dead_pid(), "host": "elsewhere"} if owner == "on another host" else {}
    lock = hold_lock(plan, **foreign)
    if owner == "alive and old":
        later = time.time() + 1000
        monkeypatch.setattr(time, "time", lambda: later)
    if owner == "not named yet":
        (lock / "owner.json").unlink()
    with pytest.raises(LedgerBusy, match="is held by"):
        plan.open(lock_timeout=0).observe("too early")
    assert lock.exists()
    assert plan.types() == ["approval"]


@pytest.mark.parametrize("owner", ["dead", "pid reused", "old and foreign", "never named"])
def test_an_abandoned_lock_is_cleared(plan, owner):
    if owner == "dead":
        lock = hold_lock(plan, pid=dead_pid())
    elif owner == "old and foreign":
        lock = hold_lock(plan, age=1000, host="elsewhere")
    else:
        lock = hold_lock(plan, epoch_ts=1)
    if owner == "never named":
        (lock / "owner.json").unlink()
        os.utime(lock, (1, 1))
    assert plan.open(lock_timeout=0).observe("next")["seq"] == 2
    assert not lock.exists()


@pytest.mark.parametrize(("owner", "step"), [("ours", 86400), ("DWP's", 600)])
def test_a_step_of_the_clock_takes_no_live_owners_lock(plan, monkeypatch, owner, step):
    if owner == "ours":
        PlanLock(plan.folder, "us").acquire(time.monotonic())
    else:
        hold_lock(plan)
    # Linux works out a start time from the time of the boot, which moves with the clock.
    later = time.time() + step
    monkeypatch.setattr(time, "time", lambda: later)
    monkeypatch.setattr(psutil.Process, "create_time", lambda _: later - 1)
    with pytest.raises(LedgerBusy):
        plan.open(lock_timeout=0).observe("too early")


def test_our_lock_is_cleared_at_once_when_its_pid_is_anothers(plan):
    hold_lock(plan, started="before the last boot")
    assert plan.open(lock_timeout=0).observe("next")["seq"] == 2


def test_an_append_reaches_the_drive_on_macos(plan, monkeypatch):
    flushed = []
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda descriptor, _: flushed.append(os.fstat(descriptor)))
    plan.ledger.observe("kept")
    assert plan.journal.stat().st_ino in [each.st_ino for each in flushed]


def test_release_leaves_another_writers_lock_alone(plan):
    lock = PlanLock(plan.folder, "us")
    lock.acquire(time.monotonic())
    lock.remove()
    theirs = hold_lock(plan)
    lock.release()
    assert theirs.exists()


def test_a_writer_that_ignores_the_lock_is_noticed_before_the_write(plan, monkeypatch):
    def intrude_once(journal, event):
        monkeypatch.setattr(Journal, "append", append)
        dwp_writer.append(
            plan.folder, "observation", {"statement": "intruder", "trust": "asserted"}
        )
        append(journal, event)

    append = Journal.append
    monkeypatch.setattr(Journal, "append", intrude_once)
    assert plan.ledger.observe("ours")["seq"] == 3
    assert statements(plan) == ["intruder", "ours"]


def test_a_stolen_lock_stops_the_write_with_exit_code_2(plan, monkeypatch):
    def steal_then_commit(records, event):
        records.lock.remove()
        hold_lock(plan)
        return commit(records, event)

    commit = Records.commit
    monkeypatch.setattr(Records, "commit", steal_then_commit)
    result = plan.cli("start", "--task", "T-a", "--wait", "0")
    assert (result.code, result.err.split(":")[0]) == (2, "COLLISION")
    assert plan.types() == ["approval"]


def test_a_busy_lock_exits_1_and_force_breaks_it(plan):
    hold_lock(plan)
    assert plan.cli("inspect").code == 0
    busy = plan.cli("start", "--task", "T-a", "--wait", "0")
    assert busy.code == 1
    assert f"held by dwp (pid {os.getpid()}" in busy.err
    assert plan.cli("start", "--task", "T-a", "--force").code == 0


def test_a_killed_writer_leaves_a_journal_that_holds_all_it_acknowledged(plan):
    loop = "import sys, ledger\nl = ledger.Ledger(sys.argv[1])\n"
    loop += "while True: print(l.observe('more')['seq'], flush=True)"
    command = [sys.executable, "-c", loop, plan.folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
        acknowledged = [int(writer.stdout.readline()) for _ in range(20)]
        writer.kill()
        acknowledged += map(int, writer.stdout.read().split())
    last = plan.ledger.observe("after the crash")["seq"]
    assert last > acknowledged[-1]
    assert [event["seq"] for event in plan.open().events()] == list(range(1, last + 1))
