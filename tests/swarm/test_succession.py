"""Real leads that die, freeze and hand over. tests/core and tests/inprocess have the rules."""

import json
import os
import shutil
import signal

from handoff import accepted_by, read_packet
from orchestrator.lead.roster import waiters
from orchestrator.mail.spool import Spool
from orchestrator.plan.layout import Layout
from orchestrator.system.processes import any_marked
from tests.support.swarm import alive, assert_valid_records, task

WAITING = 'cue go; swarmlead inbox --json > "$S/inbox-$T"; finish'


def running(project, script=WAITING):
    project.write([task("a")], script)
    return project.start(), project.marked("started-a-1")


def in_line(project):
    return [each.process.pid for each in waiters(Layout(project.folder))]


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


def test_a_deputy_takes_over_waits_out_a_git_lock_and_keeps_a_deputy_of_its_own(project):
    run, agent = running(project)
    (first,) = in_line(project)
    os.kill(first, signal.SIGKILL)
    assert len(project.wait(lambda: set(in_line(project)) - {first})) == 1
    (lock := project.repo / ".git/refs/swarmlead/demo/epoch.lock").touch()
    run.kill()
    project.wait(lambda: "cannot take the lead yet" in (project.home / "lead.log").read_text())
    lock.unlink()
    second = lead_of(project, 2)
    os.kill(second["pid"], signal.SIGKILL)
    third = lead_of(project, 3)

    assert (second["how"], third["how"]) == ("takeover", "takeover")
    assert project.status()["lead"].items() >= {"epoch": 3, "pid": third["pid"]}.items()
    assert project.git("cat-file", "blob", "refs/swarmlead/demo/epoch") == "3\n"
    assert alive(agent)
    finish_unharmed(project)
    notices = [mail["text"] for mail in json.loads(project.marked("inbox-a"))]
    assert len(notices) == 2
    assert second["address"] in notices[0] and third["address"] in notices[1]


def test_two_schedulers(project):
    """The lead is frozen while a gate runs, and wakes after its successor has landed the task."""
    tasks = [task("a", gates=[project.held_gate(until="pass")]), task("b")]
    project.write(tasks, "[ $T = a ] || cue go; finish")
    run = project.start()
    project.marked("gating")
    agent = project.marked("started-b-1")
    project.freeze(run)
    assert "silent" in lead_of(project, 2)["reason"]
    project.cue("pass")
    project.wait_for("landed", task="T-a")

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


def test_a_handover_passes_a_packet_to_the_standby_that_is_named(project):
    asking = 'swarmlead notify lead "chose tabs" && swarmlead ask lead "Why?"'
    run, _ = running(project, f"{asking}\n{WAITING}")
    ask = project.wait_for("message", kind="ask")
    standby, idle = project.start("run", "--standby"), project.start("run", "--standby")
    project.wait(lambda: len(in_line(project)) == 3)
    line = json.loads(project.cli("lead", "show", "--json").stdout)["successors"]
    address = next(each["address"] for each in line if each["pid"] == standby.pid)
    idle.terminate()
    assert project.exit_code(idle) == 130
    project.cli("lead", "handover", "local:nobody:lead1", code=2)
    assert "epoch 2" in project.cli("lead", "handover", address).stdout

    lead = lead_of(project, 2)
    path = project.folder / lead["packet"]
    packet = read_packet(path)
    assert (lead["how"], packet.reason, packet.epoch) == ("handover", "lead_handover", 1)
    assert (lead["pid"], accepted_by(path)) == (standby.pid, lead["address"])
    assert [lane["task"] for lane in packet.lanes] == ["T-a"]
    assert ask["id"] in packet.open_asks[0] and "chose tabs" in packet.decisions[0]

    project.cli("reply", ask["id"], "Because.")
    project.wait_for("message", kind="reply", epoch=2)
    finish_unharmed(project)
    assert "Because." in project.marked("inbox-a")
    assert (project.exit_code(run), project.exit_code(standby)) == (0, 0)
    assert_valid_records(project)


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


def test_release_claim_takeover_and_a_stop_that_nobody_leads(project):
    _, agent = running(project)
    assert "leads it" in project.cli("lead", "claim", code=4).stderr
    assert "epoch 2" in project.cli("lead", "takeover", "--reason", "slow").stdout
    assert lead_of(project, 2).items() >= {"reason": "slow", "asked": True}.items()
    assert "nobody leads" in project.cli("lead", "release").stdout
    project.cli("lead", "handover", code=4)
    assert "epoch 3" in project.cli("lead", "claim").stdout
    project.cli("lead", "release")
    assert alive(agent)
    project.cli("stop")
    assert not alive(agent) and project.status()["lanes"] == []


def test_runs_started_together_make_one_plan_and_one_lead(project):
    project.write([task("a")], "cue go; finish")
    runs = [project.start() for _ in range(3)]
    project.wait(lambda: project.output.count("the work lands on") == 3)
    finish_unharmed(project)
    assert [project.exit_code(run) for run in runs] == [0, 0, 0]
    assert len(project.facts("lead")) == len(list(project.repo.glob(".dwp/plans/PLAN*"))) == 1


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


def test_successors_that_cannot_read_the_plan_do_not_multiply(project):
    run, _ = running(project)
    (project.folder / "swarm/settings.json").write_text("{")
    run.kill()
    project.wait_for("released", why="halted")
    project.cue("go")
    project.wait(lambda: not any_marked(project.marker))
    assert len(project.facts("lead")) == 2
    assert "was damaged, and is written again" in project.cli("run").stderr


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
    assert project.wait_for("launch")["epoch"] == 2


def test_a_successor_does_not_test_again_what_its_predecessor_has(project):
    tasks = [task("a"), task("b", ["a"])]
    test = f"echo $(ls) >> {project.shared}/tested"
    project.write(tasks, "[ $T = a ] || cue go; finish", test=test)
    run = project.start()
    project.marked("started-b-1")
    in_line(project)
    run.kill()
    lead_of(project, 2)
    project.cue("go")
    project.wait_for("released", why="done")
    trees = (project.shared / "tested").read_text().splitlines()
    assert [len(tree.split()) for tree in trees] == [1, 2, 3, 3]
