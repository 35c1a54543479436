"""A parent plan, and the leads of other repositories that it starts, follows and stops."""

import json
import subprocess
from pathlib import Path

from handoff import all_packets
from orchestrator.plan.layout import creation_lock
from orchestrator.system.files import locked
from orchestrator.system.processes import any_marked
from tests.support.swarm import alive, assert_valid_records, task

EXAMPLE = Path(__file__).parents[2] / "examples/release-train"


def test_the_example_finishes_although_the_parents_lead_is_killed(project, tmp_path):
    train = tmp_path / "a $train"
    subprocess.run(["sh", EXAMPLE / "lay-out.sh", train], env=project.env, check=True)
    project.repo = train / "hub"
    run = project.start()
    project.wait_for("child", task="T-units")
    run.kill()
    project.wait_for("released", why="done")

    assert project.facts("childdone")[0]["epoch"] == 2
    pinned = project.git("show", "v0.1.0:units.pin", cwd=train / "remotes/forecast.git")
    assert pinned == f"v1.0.0 {train}/remotes/units.git\n"
    assert project.facts("landed")[0]["seq"] < project.facts("child", task="T-forecast")[0]["seq"]
    assert not project.facts("launch") and not project.events("delegation")
    assert [each["text"] for each in project.facts("milestone", task="T-units")] == [
        "T-convert is done",
        "T-final is done",
        "it is tagged v1.0.0",
    ]
    manifest = (project.folder / "ORCHESTRATOR_MANIFEST.md").read_text()
    assert "| 2 | PLAN_001_us_forecast | [x] | [x] | Available | v0.1.0 |" in manifest
    assert_valid_records(project)
    project.wait(lambda: not any_marked(project.marker))
    project.repo = train / "forecast"
    assert len(project.facts("lead")) == 1
    (brief,) = project.folder.glob("analysis_results/delegations/*/brief.md")
    assert "- units: v1.0.0 (commit " in brief.read_text()
    assert_valid_records(project)


def test_a_child_outlives_its_parents_lead_and_both_go_on_when_it_is_answered(family):
    parent, lib = family("lib")
    asking = 'cue go; swarmlead notify lead "blocked C3 PRIVATE?"'
    lib.write([task("a", brief="PRIVATE")], f"[ $A = 2 ] && finish && exit; {asking}")
    parent.start()
    agent = lib.marked("started-a-1")
    parent.wait_for("child")
    assert parent.task_status("lib")["state"] == "running"
    parent.cli("lead", "handover")
    assert alive(agent)
    lib.cue("go")
    parent.wait_for("parked")
    lib.cli("answer", "a", "either")
    parent.wait_for("released", why="done")
    assert len(lib.facts("lead")) == len(lib.facts("goahead")) == 1
    assert not lib.events("delegation")
    assert parent.task_status("lib")["pin"]["version"] == lib.git("rev-parse", "swarm/demo").strip()
    (packet,) = all_packets(parent.folder)
    assert "PRIVATE" not in packet.read_text() + json.dumps(parent.events())
    assert str(lib.repo) not in packet.read_text()


def test_a_stop_reaches_a_child_that_is_just_starting(family):
    parent, lib = family("lib")
    lib.write([task("a")], "cue never")
    (lib.repo / ".dwp/plans").mkdir(parents=True)
    with locked(creation_lock(lib.repo)):
        run = parent.start()
        parent.wait((lib.repo / ".dwp/plans/.gitignore").exists)
        run.terminate()
        parent.wait_for("paused")
    assert parent.exit_code(run) == 130
    lib.wait_for("lead")
    assert lib.status()["state"] == "stopped"


def test_a_stopped_child_stays_so_until_retry_and_stop_reaches_it_without_a_lead(family):
    parent, lib = family("lib")
    lib.write([task("a")], "cue never")
    parent.start()
    lib.marked("started-a-1"), parent.wait_for("child")
    lib.cli("stop")
    parent.wait_for("parked")
    assert "is stopped" in parent.task_status("lib")["reason"]
    parent.cli("retry", "lib")
    agent = lib.marked("started-a-2")
    parent.cli("lead", "release"), parent.cli("stop")
    assert not alive(agent) and lib.status()["state"] == "stopped"
