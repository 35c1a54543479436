"""`audit`, on the records of runs that were made to break the rules."""

import json
import shutil

from orchestrator.core import facts
from orchestrator.lead.landing.task_checks import TaskChecks
from tests.inprocess.bench import GONE, launch
from tests.support.swarm import task


def broken(project):
    done = project.cli("audit", "--json", code=None)
    rules = json.loads(done.stdout)["rules"]
    found = {each["rule"]: each["violations"][0] for each in rules if each["violations"]}
    assert done.returncode == bool(found)
    return found


def lead(epoch):
    return facts.Lead(how="claim", address="lead", epoch=epoch, **GONE._asdict())


def test_a_write_of_a_deposed_lead_and_a_plan_without_processes_are_found(project):
    project.write([task("a")])
    project.record(lead(1), lead(2), facts.Warned(text="late", epoch=1))
    found = broken(project)
    assert found.keys() == {"one_lead", "progress"}
    assert found["one_lead"] == "epoch 1 recorded `warned` during epoch 2"


def test_a_successor_that_accepted_no_packet_is_found(project):
    def end(attempt, **fields):
        return facts.End(task="T-a", attempt=attempt, ending="done", **fields)

    project.write([task("a")])
    handed_off = end(1, next="handoff", reason="capacity_critical")
    project.record(launch(1), handed_off, launch(2), end(2, next="land"))
    assert "without accepting a packet" in broken(project)["one_writer"]


def test_a_landing_without_the_gate_is_found(project, monkeypatch):
    monkeypatch.setattr(TaskChecks, "_pass_gates", lambda *_: [])
    monkeypatch.setattr("orchestrator.core.scheduling.SETBACK_LIMIT", 1)
    project.write([task("a")])
    project.cli("run", code=3)
    assert "on the branch without AC-a-1" in broken(project)["gates"]


def test_what_was_done_to_a_plan_afterwards_is_found(project):
    script = "[ $T = a ] && finish"
    project.write([task("a"), task("b")], script, max_attempts=1)
    project.open()
    project.cli("notify", "lead", "hello")
    project.cli("run", "--no-wait", code=3)
    events = project.events()
    assert project.cli("audit").stdout.count("ok     ") == 7 and project.events() == events
    (project.folder / project.facts("intent")[0]["gates"][0]).write_text("Edited.\n")
    shutil.rmtree(project.home / "mail/lead")
    shutil.rmtree(project.worktree("b"))
    project.git("update-ref", "-d", "refs/swarmlead/demo/work/T-b")
    assert broken(project).keys() == {"gates", "messages", "work"}
    project.git("branch", "-f", "swarm/demo", "main")
    assert "the branch lacks" in broken(project)["gates"]
