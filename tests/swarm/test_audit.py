"""`audit`, on plans that kept the rules and on real runs that were made to break them."""

import json
import os
import re
import shutil
import signal

import pytest

from tests.chaos.storm import Storm
from tests.support.swarm import account, task

HALF = "[ $A = 1 ] && echo half > half.txt && mark half && cue never; finish"
TWO = [account("w1"), account("w2")]


def broken(project):
    done = project.cli("audit", "--json", code=None)
    rules = json.loads(done.stdout)["rules"]
    found = {each["rule"]: each["violations"][0] for each in rules if each["violations"]}
    assert done.returncode == bool(found)
    return found


def start_patched(project, patch):
    """A lead whose code is changed, with a deputy whose code is not."""
    (project.shared / "sitecustomize.py").write_text(
        f"import sys\nif 'run' in sys.orig_argv:\n{patch}"
    )
    return project.start(env={"PYTHONPATH": str(project.shared)})


def test_a_running_and_a_finished_plan_pass_and_nothing_is_changed(project):
    project.write([task("a"), task("b", ["a"])], HALF.replace("$A = 1", "$T$A = a1"), accounts=TWO)
    run = project.start()
    project.marked("half")
    assert broken(project) == {}
    project.cli("cap", "@w1=5")
    assert project.exit_code(run) == 0
    events = project.events()
    assert project.cli("audit").stdout.count("ok     ") == 7
    project.git("merge", "-q", "swarm/demo"), project.git("branch", "-d", "swarm/demo")
    assert broken(project) == {}
    assert project.events() == events


def test_a_finished_plan_that_was_squashed_and_deleted_passes(project):
    project.write([task("a")])
    project.cli("run")
    project.git("merge", "-q", "--squash", "swarm/demo"), project.git("commit", "-qm", "All of it")
    project.git("branch", "-D", "swarm/demo")
    assert broken(project) == {}


def test_a_cleaned_task_that_is_reopened_has_lost_nothing(project):
    project.write([task("a")])
    project.cli("run")
    project.cli("clean")
    project.write([task("a", gates=[project.held_gate()])])
    project.cli("apply")
    assert "T-a" in project.facts("amended")[0]["reopened"]
    assert broken(project) == {}


def test_a_task_that_was_restored_and_then_removed_is_not_open(project):
    project.write([task("a"), task("b", ["a"])], "cue go; finish")
    run = project.start()
    project.marked("started-a-1")
    project.cli("skip", "b"), project.cli("retry", "b")
    project.wait_for("amended", restored=["T-b"])
    project.write([task("a")], "cue go; finish")
    project.cli("apply")
    project.cue("go")
    assert project.exit_code(run) == 0
    assert broken(project) == {}


def test_a_lead_without_the_fence_is_caught(project):
    project.write([task("a")], "cue never")
    patch = """
    from orchestrator.plan.layout import Layout
    real = Layout.epoch
    Layout.epoch = lambda layout: min(real(layout), 1)
    """
    run = start_patched(project, patch)
    project.marked("started-a-1")
    project.freeze(run)
    project.wait_for("lead", epoch=2)
    project.cli("lead", "release")
    run.send_signal(signal.SIGCONT)
    project.cli("notify", "lead", "hello")
    project.wait_for("message", text="hello", epoch=1)
    assert re.fullmatch(r"epoch 1 recorded `\w+` during epoch 2", broken(project)["one_lead"])


def test_a_successor_without_the_acceptance_check_is_caught(project):
    project.write([task("a")], HALF, accounts=TWO)
    patch = """
    from orchestrator.lead.lanes.lanes import Lanes
    async def accept(*_): pass
    Lanes.accept = accept
    """
    run = start_patched(project, patch)
    project.marked("half")
    project.cli("cap", "@w1=5")
    assert project.exit_code(run) == 0
    assert "without accepting a packet" in broken(project)["one_writer"]


def test_a_landing_without_the_gate_is_caught(project):
    project.write([task("a")])
    patch = """
    from orchestrator.lead.landing.proof import Proof
    Proof._pass_gates = lambda *_: []
    """
    start_patched(project, patch)
    project.wait_for("setback")
    assert "on the branch without AC-a-1" in broken(project)["gates"]


def test_what_was_done_to_a_plan_afterwards_is_found(project):
    script = "swarmlead notify lead hello; [ $T = a ] && finish || echo draft > c.txt"
    project.write([task("a"), task("b")], script, max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    (project.folder / project.facts("intent")[0]["gates"][0]).write_text("Edited.\n")
    shutil.rmtree(project.home / "mail/lead")
    shutil.rmtree(project.worktree("b"))
    project.git("update-ref", "-d", "refs/swarmlead/demo/work/T-b")
    assert broken(project).keys() == {"gates", "messages", "work"}
    project.git("branch", "-f", "swarm/demo", "main")
    assert "the branch lacks" in broken(project)["gates"]


def test_a_plan_that_lost_all_its_processes_makes_no_progress(project):
    project.write([task("a")], "cue never")
    run = project.start()
    project.marked("started-a-1")
    run.send_signal(signal.SIGSTOP)
    (deputy,) = (project.home / "members").glob("*.json")
    os.kill(int(deputy.name.partition("-")[0]), signal.SIGKILL)
    run.kill(), run.wait()
    project.wait(lambda: broken(project).keys() == {"progress"})


@pytest.mark.skipif(not shutil.which("flock"), reason="its agent needs flock")
def test_a_short_storm_breaks_no_rule(project):
    storm = Storm(project, seed=1)
    assert storm.run(6) == {}
    assert storm.faults.total() == 6
