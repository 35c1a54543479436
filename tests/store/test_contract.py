"""What both kinds of store promise."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest

from orchestrator.errors import Deposed
from orchestrator.store.choice import open_store
from orchestrator.store.contract import LoginLease, StoreError


@pytest.fixture(
    params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)], autouse=True
)
def outlast_leases(request, tmp_path, monkeypatch):
    """Names the store, and gives a way to let the time of every lease pass."""
    if request.param == "sqlite":
        monkeypatch.setenv("SWARMLEAD_STORE", str(tmp_path / "store"))
        return lambda: None
    name, server = request.getfixturevalue("new_database"), request.getfixturevalue("server")

    def outlast():
        monkeypatch.setattr("orchestrator.store.postgres.ACCOUNT_LEASE", timedelta(0))
        server.sql("UPDATE swarmlead.leases SET until = now() - interval '1 s'", name)

    return outlast


def lease(owner, *seats, marker="NOBODY_HAS_THIS"):
    return LoginLease(seats or ["seat"], owner, marker)


def test_the_epoch_only_rises_and_is_each_plans_own():
    store = open_store("plan")
    assert store.epoch() == 0
    store.raise_epoch(3)
    store.raise_epoch(3)
    with pytest.raises(Deposed):
        store.raise_epoch(2)
    assert (store.epoch(), open_store("other").epoch()) == (3, 0)


def test_any_write_raises_the_epoch_and_a_passed_one_changes_nothing():
    store = open_store("plan")
    assert store.lease(2, lease("new")) is None
    with pytest.raises(Deposed):
        store.keep_leases(1, [])
    with pytest.raises(Deposed):
        store.lease(1, lease("old", "another"))
    other = open_store("other")
    assert other.lease(1, lease("third")) == "new"
    assert other.lease(1, lease("third", "another")) is None


def test_each_seat_has_one_owner_who_may_ask_again():
    one, two = open_store("one"), open_store("two")
    assert one.lease(1, lease("a", "x", "y")) is None
    assert one.lease(1, lease("a", "x", "y")) is None
    assert two.lease(1, lease("b", "x", "y")) is None
    assert two.lease(1, lease("c", "x", "y")) == "a"


def test_a_plan_releases_only_its_own_leases():
    one, two = open_store("one"), open_store("two")
    for store, owner in ((one, "kept"), (one, "spent"), (two, "foreign")):
        store.lease(1, lease(owner, owner))
    one.keep_leases(1, ["kept"])
    holders = [two.lease(1, lease(f"next {s}", s)) for s in ("kept", "spent", "foreign")]
    assert holders == ["kept", None, "foreign"]


def test_a_lease_outlives_its_lead_while_its_lane_has_a_process(outlast_leases):
    marker = f"TEST_MARK_{os.urandom(6).hex().upper()}"
    program = (
        "from orchestrator.store.choice import open_store\n"
        "from orchestrator.store.contract import LoginLease\n"
        f"open_store('dead').lease(1, LoginLease(['seat'], 'lane', {marker!r}))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    outlast_leases()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["/bin/sh", "-c", "echo; read _"], env={marker: "1"}, **pipes) as lane:
        lane.stdout.readline()
        assert open_store("next").lease(1, lease("next")) == "lane"
    assert open_store("next").lease(1, lease("next")) is None


def test_of_many_who_ask_at_once_one_gets_the_seat():
    def ask(name):
        while True:
            # SQLite gives up on a lock after a second, and a lead asks again.
            with suppress(StoreError):
                return open_store(name).lease(1, lease(name))

    with ThreadPoolExecutor(8) as threads:
        holders = list(threads.map(ask, "abcdefgh"))
    assert holders.count(None) == 1
    assert set(holders) == {None, "abcdefgh"[holders.index(None)]}
