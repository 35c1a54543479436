"""Who leads, and what a change of lead may and may not do."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from handoff import accepted_by, read_packet
from orchestrator.core.facts import Handover
from orchestrator.errors import Deposed
from orchestrator.lead.fence import Fence
from orchestrator.lead.roster import waiters
from orchestrator.mail.spool import Spool
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.store.contract import LoginLease
from orchestrator.store.sqlite import SqliteStore
from orchestrator.system.git import GitError
from orchestrator.system.processes import any_marked
from tests.support.swarm import account, alive, assert_valid_records, task

WAITING = 'cue go; swarmlead inbox --json > "$S/inbox-$T"; finish'


def running(project, names="ab", **settings):
    project.write([task(name) for name in names], WAITING, **settings)
    run = project.start()
    return run, [project.marked(f"started-{name}-1") for name in names]


def lead_of(project, epoch):
    lead = project.wait_for("lead", epoch=epoch)
    project.wait_for("adopted", epoch=epoch)
    return lead


def finish_unharmed(project):
    project.cue("go")
    project.wait_for("released", why="done")
    assert {launch["attempt"] for launch in project.facts("launch")} == {1}
    said = (event["statement"].split(" ", 2) for event in project.events("observation"))
    epochs = [json.loads(words[2])["epoch"] for words in said if words[0] == "SWARM:"]
    assert epochs == sorted(epochs)


def test_a_deputy_takes_over_and_keeps_a_deputy_of_its_own(project):
    run, agents = running(project)
    run.kill()
    second = lead_of(project, 2)
    os.kill(second["pid"], signal.SIGKILL)
    third = lead_of(project, 3)

    assert (second["how"], third["how"]) == ("takeover", "takeover")
    assert project.status()["lead"].items() >= {"epoch": 3, "pid": third["pid"]}.items()
    assert project.git("cat-file", "blob", "refs/swarmlead/demo/epoch") == "3\n"
    assert all(map(alive, agents))
    finish_unharmed(project)
    for name in "ab":
        notices = [mail["text"] for mail in json.loads(project.marked(f"inbox-{name}"))]
        assert len(notices) == 2
        assert second["address"] in notices[0] and third["address"] in notices[1]


def test_a_lost_deputy_is_replaced(project):
    running(project)

    def successors():
        return [
            each["pid"]
            for each in json.loads(project.cli("lead", "show", "--json").stdout)["successors"]
        ]

    (first,) = successors()
    os.kill(first, signal.SIGKILL)
    assert len(project.wait(lambda: set(successors()) - {first})) == 1


def test_two_schedulers(project):
    """The lead is frozen while a gate runs, and wakes after its successor has landed the task."""
    tasks = [task("a", gates=[project.held_gate(until="pass")]), task("b"), task("c", ["a"])]
    project.write(tasks, "[ $T = a ] || cue go; finish")
    run = project.start()
    project.marked("gating")
    agent = project.marked("started-b-1")
    project.freeze(run)
    assert "silent" in lead_of(project, 2)["reason"]
    project.cue("pass")
    project.marked("started-c-1")

    def written():
        # The successor saves its records whenever it has time.
        refs = [ref for ref in project.git("for-each-ref").splitlines() if "/records" not in ref]
        return project.events(), refs, sorted(project.folder.rglob("*.log"))

    before = written()

    run.send_signal(signal.SIGCONT)
    project.wait(lambda: "stepping down" in (project.home / "lead.log").read_text())

    assert written() == before
    assert alive(agent)
    finish_unharmed(project)
    assert project.exit_code(run) == 0


def test_every_kind_of_write_refuses_an_old_epoch(project):
    run, _ = running(project)
    run.kill()
    lead_of(project, 2)
    layout = Layout(project.folder)
    stale = Fence(layout, 1)
    with pytest.raises(Deposed):
        stale.write(lambda: pytest.fail("a stale write ran"))
    with pytest.raises(Deposed):
        SqliteStore(project.root / "state/swarmlead/store.sqlite3", layout.token).lease(
            1, LoginLease(["a"], "b", "c")
        )

    # A git that passed the check before the takeover, and runs only now.
    stale.git = type(stale.git)(layout.repo)
    with pytest.raises(GitError, match="refs/swarmlead/demo/epoch"):
        stale.move_refs("delete refs/heads/swarm/demo")

    lane = layout.lane_folder(99, "T-c")
    lane.mkdir()
    orders = json.loads(next(layout.lanes.glob("*/orders.json")).read_text())
    (lane / "orders.json").write_text(json.dumps({**orders, "task": "T-c"}))
    keeper = [sys.executable, "-m", "orchestrator.keeper.main", layout.folder, lane, "1"]
    subprocess.run(keeper, check=True, env=project.env)
    assert [path.name for path in lane.iterdir()] == ["orders.json"]
    finish_unharmed(project)


def test_a_lead_frozen_inside_a_write_is_ended(project):
    run, _ = running(project)
    lock = project.folder / ".ledger.lock"
    lock.mkdir()
    (lock / "owner.json").write_text(json.dumps({"pid": os.getpid(), "epoch_ts": 4e9}))
    project.cli("notify", "lead", "hello")

    def frozen_with_the_fence():
        project.stop(run)
        probe = ["flock", "--nonblock", project.folder / "swarm/fence.lock", "true"]
        return subprocess.call(probe) or run.send_signal(signal.SIGCONT)

    project.wait(frozen_with_the_fence)
    (lock / "owner.json").unlink()
    lock.rmdir()
    lead_of(project, 2)
    assert project.exit_code(run) == -signal.SIGKILL
    finish_unharmed(project)
    assert len(project.facts("message", text="hello")) == 1


def test_a_handover_passes_a_packet(project):
    asking = '[ $T = a ] && swarmlead notify lead "chose tabs" && swarmlead ask lead "Why?"'
    project.write([task("a"), task("b")], f"{asking}\n{WAITING}")
    run = project.start()
    project.marked("started-b-1")
    ask = project.wait_for("message", kind="ask")
    assert "epoch 2" in project.cli("lead", "handover").stdout

    lead = lead_of(project, 2)
    path = project.folder / lead["packet"]
    packet = read_packet(path)
    assert (lead["how"], packet.reason, packet.epoch) == ("handover", "lead_handover", 1)
    assert accepted_by(path) == lead["address"]
    assert sorted(lane["task"] for lane in packet.lanes) == ["T-a", "T-b"]
    assert ask["id"] in packet.open_asks[0] and "chose tabs" in packet.decisions[0]

    project.cli("reply", ask["id"], "Because.")
    project.wait_for("message", kind="reply", epoch=2)
    finish_unharmed(project)
    assert "Because." in project.marked("inbox-a")
    assert project.exit_code(run) == 0
    project.wait(lambda: not alive(lead["pid"]))
    assert_valid_records(project)


def test_an_unaccepted_handover_becomes_a_takeover(project):
    run, _ = running(project)
    (deputy,) = json.loads(project.cli("lead", "show", "--json").stdout)["successors"]
    # As if the lead had named the deputy just before both froze.
    os.kill(deputy["pid"], signal.SIGSTOP)
    layout = Layout(project.folder)
    project.freeze(run)
    PlanRecords(layout).write(Handover(epoch=1, to=deputy["address"], reason="a test"))
    project.start("run", "--standby")
    lead = lead_of(project, 2)
    assert (lead["how"], lead["reason"]) == (
        "takeover",
        f"{deputy['address']} did not accept the handover",
    )
    finish_unharmed(project)


def test_the_leads_account_is_no_lanes_and_moves_the_lead(project):
    accounts = [account("boss"), account("w1", lanes=2)]
    run, _ = running(project, accounts=accounts, lead={"account": "boss"})
    project.cli("cap", "@boss=20")
    successor = project.wait_for("successor")
    assert project.status()["lead"]["epoch"] == 1
    project.cli("cap", "@boss=5")
    lead = lead_of(project, 2)
    assert (lead["how"], lead["address"]) == ("handover", successor["address"])
    finish_unharmed(project)
    assert {launch["account"] for launch in project.facts("launch")} == {"local@w1"}
    assert project.exit_code(run) == 0


def test_a_standby_can_be_named_and_ends_with_the_plan(project):
    run, _ = running(project)
    standby, idle = project.start("run", "--standby"), project.start("run", "--standby")

    def in_line():
        line = json.loads(project.cli("lead", "show", "--json").stdout)["successors"]
        return len(line) == 3 and {each["pid"]: each["address"] for each in line}

    address = project.wait(in_line)[standby.pid]
    idle.terminate()
    assert project.exit_code(idle) == 130
    project.cli("lead", "handover", "local:nobody:lead1", code=2)
    project.cli("lead", "handover", address)
    assert lead_of(project, 2)["pid"] == standby.pid
    finish_unharmed(project)
    assert (project.exit_code(run), project.exit_code(standby)) == (0, 0)


def test_a_handover_reaches_a_standby_that_the_lead_has_not_yet_seen(project):
    run, _ = running(project)
    layout = Layout(project.folder)
    project.freeze(run)
    os.kill(waiters(layout)[0].process.pid, signal.SIGSTOP)
    standby = project.start("run", "--standby")
    project.wait(lambda: standby.pid in [each.process.pid for each in waiters(layout)])
    Spool(layout.mail).post("handover", epoch=1, to=layout.lead_address(standby.pid))
    run.send_signal(signal.SIGCONT)
    assert lead_of(project, 2).items() >= {"pid": standby.pid, "how": "handover"}.items()


def test_release_claim_and_takeover(project):
    run, agents = running(project)
    assert "leads it" in project.cli("lead", "claim", code=4).stderr
    assert "nobody leads" in project.cli("lead", "release").stdout
    project.cli("lead", "handover", code=4)
    assert all(map(alive, agents))
    assert "epoch 2" in project.cli("lead", "claim").stdout
    for epoch in (3, 4, 5):
        assert f"epoch {epoch}" in project.cli("lead", "takeover", "--reason", "slow").stdout
    assert lead_of(project, 5)["reason"] == "slow"
    finish_unharmed(project)
    assert project.exit_code(run) == 0


def test_stop_ends_lanes_that_nobody_leads(project):
    _, agents = running(project)
    project.cli("lead", "release")
    project.cli("stop")
    assert not any(map(alive, agents))
    assert project.status()["lanes"] == []


def test_runs_started_together_make_one_plan_and_one_lead(project):
    project.write([task("a"), task("b")], "cue go; finish")
    runs = [project.start() for _ in range(3)]
    project.wait(lambda: project.output.count("the work lands on") == 3)
    finish_unharmed(project)
    assert [project.exit_code(run) for run in runs] == [0, 0, 0]
    assert len(project.facts("lead")) == len(list(project.repo.glob(".dwp/plans/PLAN*"))) == 1


def test_losing_the_store_or_the_epoch_file_never_lowers_the_epoch(project):
    run, _ = running(project)
    (project.root / "state/swarmlead/store.sqlite3").unlink()
    run.kill()
    lead_of(project, 2)
    project.cli("lead", "release")
    (project.root / "state/swarmlead/store.sqlite3").unlink()
    (project.folder / "swarm/epoch").unlink()
    project.git("update-ref", "-d", "refs/swarmlead/demo/epoch")
    assert "epoch 3" in project.cli("lead", "claim").stdout
    finish_unharmed(project)


def test_three_takeovers_without_progress_stop_the_run(project):
    run, agents = running(project)
    run.kill()
    for epoch in (2, 3):
        os.kill(lead_of(project, epoch)["pid"], signal.SIGKILL)
    project.wait_for("released", why="halted")
    assert [each["class"] for each in project.status()["escalations"]] == ["C5"]
    assert not any(map(alive, agents))
    project.cue("go")
    project.cli("run")


def test_a_landing_cut_short_after_the_ref_moved_is_completed_not_repeated(project):
    """This git kills the lead as soon as it has moved the plan's branch."""
    (project.shared / "git").write_text(
        """#!/bin/sh
        case "$*" in *update-ref*--stdin) ;; *) exec /usr/bin/git "$@" ;; esac
        lines=$(cat); printf '%s\\n' "$lines" | /usr/bin/git "$@" || exit
        case $lines in *"update refs/heads/swarm/demo"*) kill -9 $PPID ;; esac
        """
    )
    (project.shared / "git").chmod(0o755)
    project.write([task("a")])
    run = project.start(env={"PATH": f"{project.shared}:{project.env['PATH']}"})
    project.wait_for("released", why="done")

    assert project.exit_code(run) == -signal.SIGKILL
    (intent,), (landed,) = project.facts("intent", task="T-a"), project.facts("landed", task="T-a")
    assert (intent["epoch"], landed["epoch"], landed["commit"]) == (1, 2, intent["commit"])
    assert len([run for run in project.events("gate_run") if run["task"] == "T-a"]) == 1


def test_nothing_outlives_a_deleted_plan(project):
    run, _ = running(project)
    shutil.rmtree(project.repo / ".dwp", ignore_errors=True)
    assert project.exit_code(run) == 1
    project.wait(lambda: not any_marked(project.marker))


def test_a_deputy_waits_out_a_git_lock(project):
    run, _ = running(project)
    lock = project.repo / ".git/refs/swarmlead/demo/epoch.lock"
    lock.touch()
    run.kill()
    project.wait(lambda: "cannot take the lead yet" in (project.home / "lead.log").read_text())
    lock.unlink()
    lead_of(project, 2)
    finish_unharmed(project)


def test_successors_that_cannot_read_the_plan_do_not_multiply(project):
    run, _ = running(project)
    (project.folder / "swarm/settings.json").write_text("{")
    run.kill()
    project.wait_for("released", why="halted")
    project.cue("go")
    project.wait(lambda: not any_marked(project.marker))
    assert len(project.facts("lead")) == 2
    project.cli("run")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it stands in for a full disk")
def test_a_log_on_a_full_disk_ends_no_lead(project):
    run, _ = running(project)
    (project.home / "lead.log").unlink()
    (project.home / "lead.log").symlink_to("/dev/full")
    project.cli("lead", "takeover")
    finish_unharmed(project)
    assert project.exit_code(run) == 0


FULL_DISK = """\
import sys
if "run" in sys.orig_argv:
    from orchestrator.lead import fence
    from orchestrator.plan.records import PlanRecords
    fence.WRITE_PATIENCE, write = 0.2, PlanRecords.write
    def unless_full(records, fact):
        if type(fact).__name__ == "Launch":
            raise OSError(28, "No space left on device")
        write(records, fact)
    PlanRecords.write = unless_full
"""


def test_a_lead_that_cannot_write_gives_up_and_says_why(project):
    (project.shared / "sitecustomize.py").write_text(FULL_DISK)
    project.write([task("a")])
    run = project.start(env={"PYTHONPATH": str(project.shared)})
    assert project.exit_code(run) == 1
    assert "the lead cannot keep its records: [Errno 28] No space" in project.output
    assert project.wait_for("released", why="done")["epoch"] == 2
