"""What only PostgreSQL does: its clock, its notices, its migrations and the plan's copy."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from orchestrator.cluster.replica import Replica
from orchestrator.errors import Deposed
from orchestrator.plan.layout import Layout
from orchestrator.store import migrations
from orchestrator.store.choice import database, open_store
from orchestrator.store.contract import LoginLease, StoreError
from orchestrator.store.exchange import Exchange, FileUpdate, StoredFile
from orchestrator.store.postgres import hold_epoch
from orchestrator.system.wakeup import Wakeup

pytestmark = [pytest.mark.postgres, pytest.mark.usefixtures("new_database")]


def host(name):
    return Exchange(database(), "plan", name)


def test_a_lease_of_another_machine_ends_by_the_databases_clock(server, new_database, monkeypatch):
    program = (
        "from orchestrator.store.choice import open_store\n"
        "from orchestrator.store.contract import LoginLease\n"
        "open_store('far').lease(1, LoginLease(['seat'], 'far', 'UNSEEN'))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    near, wanted = open_store("near"), LoginLease(["seat"], "near", "UNSEEN")
    assert near.lease(1, wanted) == "far"
    server.sql("UPDATE swarmlead.leases SET until = now() - interval '1 s'", new_database)
    open_store("far").keep_leases(1, ["far"])
    monkeypatch.setattr("orchestrator.store.postgres.ACCOUNT_LEASE", timedelta(0))
    assert near.lease(1, wanted) == "far", "it was renewed"
    server.sql("UPDATE swarmlead.leases SET until = now() - interval '1 s'", new_database)
    assert near.lease(1, wanted) is None


def test_only_the_leads_own_host_or_force_need_not_wait_for_its_lease(monkeypatch):
    monkeypatch.setattr("orchestrator.store.exchange.LEASE", timedelta(hours=1))
    a, b = host("a"), host("b")
    assert a.seize(0, 1, {}, force=False)
    assert not b.seize(1, 2, {}, force=False)
    assert a.seize(1, 2, {}, force=False)
    assert not b.seize(1, 3, {}, force=True), "it saw an earlier epoch"
    assert b.seize(2, 3, {}, force=True)
    for write in (
        a.renew,
        lambda n: a.write(n, [FileUpdate("x")]),
        lambda n: a.confirm(n, "b", "x"),
    ):
        with pytest.raises(Deposed):
            write(2)
    assert b.standing()[:2] == (3, "b") and b.standing().version == 0


def test_of_hosts_that_race_for_an_ended_lease_one_wins(monkeypatch):
    monkeypatch.setattr("orchestrator.store.exchange.LEASE", timedelta(0))
    host("first").seize(0, 1, {}, force=False)
    with ThreadPoolExecutor(6) as threads:
        won = list(threads.map(lambda name: host(name).seize(1, 2, {}, force=False), "abcdef"))
    assert won.count(True) == 1 and host("a").standing().host == "abcdef"[won.index(True)]


def test_a_client_that_hangs_in_a_write_delays_its_successor_and_then_writes_nothing():
    host("a").seize(0, 1, {}, force=False)
    with pytest.raises(StoreError), database().transaction() as connection:
        hold_epoch(connection, "plan", 1)
        connection.execute("INSERT INTO swarmlead.hosts (plan, name) VALUES ('plan', 'late')")
        assert host("b").seize(1, 2, {}, force=True)
    assert host("b").free_name("late") == "late"


def test_a_letter_wakes_a_listener(tmp_path):
    host("a").seize(0, 1, {}, force=False)
    with host("a").listening() as listener, Wakeup(tmp_path) as bell:
        host("b").send({"2": b"second", "1": b"first"}, ())
        assert listener.wait(bell, 60) == {"letters"}
    assert host("a").waiting() == [("b", "1", b"first"), ("b", "2", b"second")]
    host("a").confirm(1, "b", "1")
    assert host("b").sent() == {"1": True, "2": False}


def test_a_migration_keeps_the_data_and_one_that_fails_changes_nothing(
    server, new_database, monkeypatch
):
    open_store("plan").raise_epoch(7)
    step, versions = "ALTER TABLE swarmlead.plans ADD note text", "TABLE swarmlead.migrations"
    released = list(migrations.STEPS)
    monkeypatch.setattr(migrations, "STEPS", [*released, step, "SELECT 1 / 0"])
    database.cache_clear()
    with pytest.raises(StoreError, match="division by zero"):
        open_store("plan").epoch()
    assert len(server.sql(versions, new_database)) == len(released)

    monkeypatch.setattr(migrations, "STEPS", [*released, step])
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: open_store("plan").epoch(), range(4))) == {7}
    # As for a host that was not upgraded, and is still connected.
    monkeypatch.setattr(migrations, "STEPS", released)
    with pytest.raises(StoreError, match="upgrade swarmlead"):
        open_store("plan").raise_epoch(8)


@pytest.fixture
def replicas(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    about = {"name": "demo", "token": "plan", "base": "", "base_name": None}
    layouts = [Layout.create(tmp_path / n / ".dwp/plans/PLAN", about | {"host": n}) for n in "ab"]
    host("a").seize(0, 1, {}, force=False)
    return [(layout, Replica(layout, host(layout.host))) for layout in layouts]


def contents(layout):
    paths = (path for path in layout.folder.rglob("*") if path.is_file())
    return {
        str(p.relative_to(layout.folder)): p.read_bytes() for p in paths if p.name != "plan.json"
    }


def test_a_copy_follows_any_series_of_changes(replicas):
    (here, source), (there, copy) = replicas
    chance = random.Random(9)
    for _ in range(150):
        path = here.folder / chance.choice(["one", "gates/T-a/two.log", "thré e"])
        path.parent.mkdir(parents=True, exist_ok=True)
        old = path.read_bytes() if path.exists() else b""
        fresh = chance.randbytes(chance.choice([0, 1, 50]))
        path.write_bytes(chance.choice([old + fresh, old + fresh, fresh, old[:-3]]))
        if chance.random() < 0.1:
            path.unlink()
        with here.journal.open("ab") as journal:
            journal.write(b"a line\n")
        if chance.random() < 0.7:
            source.push(1)
            if chance.random() < 0.5:
                copy.pull(1, led_here=False)
                assert contents(there) == contents(here)


def test_what_a_deposed_lead_wrote_alone_is_set_aside(replicas):
    (old, deposed), (new, successor) = replicas
    old.journal.write_bytes(b"agreed\ntorn")
    deposed.push(1)
    old.journal.write_bytes(b"agreed\nalone\n")
    (old.folder / "draft.json").write_bytes(b"{}")
    assert not deposed.pull(1, led_here=True), "nobody else has written yet"

    host("b").seize(1, 2, {}, force=True)
    successor.pull(2, led_here=False)
    new.journal.write_bytes(new.journal.read_bytes() + b"successor\n")
    successor.push(2)
    with pytest.raises(Deposed):
        deposed.push(1)
    assert deposed.pull(2, led_here=True)
    assert contents(old) == contents(new) == {"journal.ndjson": b"agreed\nsuccessor\n"}
    aside = {path.name: path.read_bytes() for path in old.home.glob("set-aside/*/*")}
    assert aside == {"journal.ndjson": b"agreed\nalone\n", "draft.json": b"{}"}


def test_the_store_names_no_file_outside_the_plans_records(replicas, tmp_path):
    _, (there, copy) = replicas
    paths = ["../outside", str(tmp_path / "outside"), "gates/../../outside", "swarm/plan.json"]
    host("a").write(1, [FileUpdate(path, 0, b"x", StoredFile(1, "", 0)) for path in paths])
    copy.pull(1, led_here=False)
    assert not list(tmp_path.rglob("outside")) and Layout(there.folder).host == "b"
