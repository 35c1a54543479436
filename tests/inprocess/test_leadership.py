"""Taking the lead, and what an earlier lead may still do."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from orchestrator.core import facts
from orchestrator.core.succession import TURN, Vacancy
from orchestrator.errors import Deposed
from orchestrator.keeper import main as keeper
from orchestrator.lead import log
from orchestrator.lead.leadership import Leadership
from orchestrator.lead.member import Member
from orchestrator.lead.roster import MemberOptions, VacancyWatch
from orchestrator.store.contract import LoginLease
from orchestrator.store.sqlite import SqliteStore
from orchestrator.system.git import Git, GitError
from orchestrator.system.processes import Process
from tests.inprocess.bench import launch, take_lead
from tests.support.swarm import task


@pytest.fixture
def leadership(project):
    project.write([task("a")])
    return Leadership(project.open())


def bid_of(leadership, vacancy, account=None):
    member = Member(leadership, SimpleNamespace(pane=None), None, MemberOptions(account=account))
    return member._bid(leadership.records.lead_status(), vacancy, None)


def test_every_kind_of_write_refuses_an_old_epoch(project, leadership, monkeypatch):
    local, layout = project.parts().local, leadership.records.layout
    local.attempts.keepers.write_orders(launch(), None, project.env)
    stale, lane = local.fence, local.attempts.keepers.folder(launch()).path
    take_lead(leadership)
    with pytest.raises(Deposed):
        stale.write(lambda: pytest.fail("a stale write ran"))
    store = SqliteStore(project.root / "state/swarmlead/store.sqlite3", layout.token)
    with pytest.raises(Deposed):
        store.lease(1, LoginLease(["a"], "b", "c"))

    # This is a git that passed the check before the takeover, and runs only now.
    stale.git = Git(layout.repo)
    with pytest.raises(GitError, match="refs/swarmlead/demo/epoch"):
        stale.move_refs("delete refs/heads/swarm/demo")

    monkeypatch.setattr(sys, "argv", ["keeper", str(layout.folder), str(lane), "1"])
    monkeypatch.setattr(keeper, "adopt_orphans", lambda: pytest.fail("a stale keeper went on"))
    keeper.main(None)
    assert [path.name for path in lane.iterdir()] == ["orders.json"]


def test_losing_the_store_or_the_epoch_file_never_lowers_the_epoch(project, leadership):
    store = project.root / "state/swarmlead/store.sqlite3"
    take_lead(leadership)
    store.unlink()
    assert take_lead(leadership).epoch == 2
    store.unlink()
    (project.folder / "swarm/epoch").unlink()
    project.git("update-ref", "-d", "refs/swarmlead/demo/epoch")
    assert take_lead(leadership).epoch == 3


def test_a_lead_frozen_inside_a_write_is_ended(project, leadership):
    hold = "import fcntl, sys; fcntl.flock(f := open(sys.argv[1], 'a'), 1); print(); input()"
    command = [sys.executable, "-uISc", hold, leadership.records.layout.fence_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as frozen:
        try:
            frozen.stdout.readline()
            lead = Process.of(frozen.pid)._asdict()
            project.record(facts.Lead(how="claim", address="old", epoch=1, **lead))
            project.stop(frozen)
            assert take_lead(leadership).epoch == 2
            assert frozen.wait(10) == -signal.SIGKILL
        finally:
            frozen.kill()


def test_an_unaccepted_handover_becomes_a_takeover(project, leadership):
    take_lead(leadership)
    project.record(facts.Handover(epoch=1, to="frozen", reason="a test"))
    vacancy = VacancyWatch(leadership.records.layout).vacancy(leadership.records.lead_status())
    assert bid_of(leadership, vacancy)[:2] == ("takeover", "frozen did not accept the handover")


def test_capacity_is_checked_before_the_lead_is_accepted(leadership, ak):
    ak.set_account("claude", "spent", 1, resets_at="+3600")
    ak.set_account("claude", "fresh", 90)
    assert bid_of(leadership, Vacancy("gone", TURN), "claude@spent") is None
    assert bid_of(leadership, Vacancy("gone", TURN), "claude@fresh").how == "takeover"
    assert ["capacity", "claude", "@spent", "--json"] in ak.calls()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it stands in for a full disk")
def test_a_log_on_a_full_disk_ends_no_lead(tmp_path, monkeypatch):
    (tmp_path / "lead.log").symlink_to("/dev/full")
    monkeypatch.setattr(log, "_file", tmp_path / "lead.log")
    log.log("stepping down")


def test_the_leads_log_is_bounded(tmp_path, monkeypatch):
    (tmp_path / "lead.log").write_bytes(b"x" * (log.LIMIT + 1))
    monkeypatch.setattr(log, "_file", tmp_path / "lead.log")
    log.log("stepping down")
    assert (tmp_path / "lead.log.1").exists() and (tmp_path / "lead.log").stat().st_size < 200
