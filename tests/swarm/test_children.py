"""A parent plan, and the plans of other repositories that it follows."""

import json
import subprocess
from pathlib import Path

import pytest

from handoff import all_packets
from orchestrator.plan.layout import Layout, creation_lock
from orchestrator.system.files import locked
from orchestrator.system.processes import any_marked
from tests.support.swarm import account, alive, assert_valid_records, task

EXAMPLE = Path(__file__).parents[2] / "examples/release-train"


@pytest.fixture
def family(new_project):
    """A parent with a task for each child."""

    def make(*names, tasks=(), **settings):
        parent, children = new_project("hub"), [new_project(name) for name in names]
        own = [{"id": name, "gates": f'test "$SWARMLEAD_PIN_{name.upper()}"'} for name in names]
        listed = [{"task": name, "repo": f"../{name}"} for name in names]
        parent.write([*own, *tasks], children=listed, **settings)
        return parent, *children

    return make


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


def test_a_child_has_one_executor_and_outlives_every_change_of_its_parents_lead(family):
    parent, lib = family("lib")
    lib.write(
        [task("a", brief="PRIVATE"), task("b")], "cue go; swarmlead notify lead PRIVATE; finish"
    )
    parent.start()
    agent = lib.marked("started-a-1")
    parent.wait_for("child")
    assert parent.task_status("lib")["state"] == "running"
    assert "executor lane" in lib.task_status("b")["reason"]
    parent.cli("lead", "handover"), parent.cli("lead", "takeover")
    assert alive(agent)
    lib.cue("go")
    parent.wait_for("released", why="done")
    assert len(lib.facts("lead")) == len(lib.facts("goahead")) == 1
    assert not lib.events("delegation")
    assert parent.task_status("lib")["pin"]["version"] == lib.git("rev-parse", "swarm/demo").strip()
    (packet,) = all_packets(parent.folder)
    assert "PRIVATE" not in packet.read_text() + json.dumps(parent.events())
    assert str(lib.repo) not in packet.read_text()


def test_a_parent_closes_its_task_only_on_its_own_gate(family):
    parent, lib = family("lib")
    lib.write([task("a")])
    children = [{"task": "lib", "repo": "../lib"}]
    parent.write([{"id": "lib", "gates": "false"}], children=children, max_attempts=2)
    parent.cli("run", "--no-wait", code=3)
    assert lib.status()["state"] == "done"
    assert "failed 2 times; the last time: the gate `false`" in parent.task_status("lib")["reason"]
    assert not parent.facts("launch")


def test_a_task_with_touches_gets_a_lane_after_its_child(family):
    parent, lib = family("lib")
    lib.write([task("a")])
    children = [{"task": "lib", "repo": "../lib"}]
    parent.write([task("lib")], "echo $SWARMLEAD_PIN_LIB > lib.txt", children=children)
    parent.cli("run")
    assert parent.landed("lib.txt") == lib.git("rev-parse", "swarm/demo")


def test_a_blocked_child_parks_its_chain_and_goes_on_when_answered(family):
    parent, lib = family("lib", tasks=[task("free"), task("after", ["lib"])])
    lib.write([task("a")], '[ $A = 1 ] && swarmlead notify lead "blocked C3 which?" || finish')
    result = parent.cli("run", "--no-wait", code=3)
    assert f"as T-a needs you (C3); run: swarmlead status --plan {lib.folder}" in result.stdout
    assert str(lib.folder) in parent.cli("answer", "lib", "either", code=4).stderr
    assert not parent.facts("answer")
    assert [parent.task_status(n)["state"] for n in ("free", "after")] == ["done", "pending"]
    run = parent.start()
    lib.wait_for("parked", epoch=2)
    lib.cli("answer", "a", "either")
    assert parent.exit_code(run) == 0
    assert len(lib.facts("blocked")) == 1


def test_each_blocker_of_a_child_reaches_the_parents_hook_once(family, tmp_path):
    parent, lib = family("lib", on_event=f"cat >> {tmp_path}/events")
    lib.write([task("a")], 'swarmlead notify lead "blocked C3 question $A?"')
    parent.cli("run", "--no-wait", code=3)
    parent.cli("run", "--no-wait", code=3)
    lib.cli("retry", "a")
    parent.cli("run", "--no-wait", code=3)
    events = map(json.loads, (tmp_path / "events").read_text().splitlines())
    assert [event["event"] for event in events] == ["waiting", "parked"] * 2
    assert len(parent.facts("milestone")) == 2


def test_a_child_that_waits_past_its_horizon_reaches_the_parent(family):
    parent, lib = family("lib")
    script = 'swarmlead notify lead "handoff packets/a.json (usage_limit)"'
    lib.write([task("a")], script, horizon="1s")
    parent.start()
    lib.wait_for("blocked", escalation="C7")
    assert "its plan needs you (C7)" in parent.wait_for("parked")["reason"]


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


def test_a_childs_damaged_records_do_not_end_the_parents_lead(family):
    parent, lib = family("lib")
    lib.write([task("a")], "cue go; finish")
    run = parent.start()
    lib.marked("started-a-1")
    settings = Layout(lib.folder).settings_file
    intact = settings.read_text()
    settings.write_text("{")
    assert "records cannot be read" in parent.wait_for("setback")["reason"]
    settings.write_text(intact)
    lib.cue("go")
    assert parent.exit_code(run) == 0
    assert len(parent.facts("lead")) == 1


def test_the_report_has_each_childs_version_and_what_it_left_out(family):
    parent, lib = family("lib")
    lib.write([task("a"), task("b")], "[ $T = b ] || finish", max_attempts=1, finish={"tag": "v2"})
    parent.cli("run", "--no-wait", code=3)
    lib.cli("skip", "b")
    parent.cli("run")
    report = parent.cli("report").stdout
    assert "- T-lib: `v2`, commit " + lib.git("rev-parse", "v2^{}")[:12] in report
    assert "- T-lib: its child is done without T-b." in report
    assert "- Not included: the child plans of T-lib" in report


def test_a_pause_reaches_the_children_and_a_stopped_child_stays_stopped(family):
    parent, lib = family("lib")
    lib.write([task("a")], "cue go; finish")
    run = parent.start()
    agent = lib.marked("started-a-1")
    parent.wait_for("child")
    parent.cli("stop")
    assert parent.exit_code(run) == 130
    assert not alive(agent) and lib.status()["state"] == "stopped"

    run = parent.start()
    lib.marked("started-a-2")
    lib.cli("stop")
    parent.wait_for("parked")
    assert "is stopped" in parent.task_status("lib")["reason"]
    lib.cue("go")
    parent.cli("retry", "lib")
    assert parent.exit_code(run) == 0


def test_leads_in_one_workspace_share_the_seats_of_an_account(family):
    parent, *children = family("one", "two")
    script = f"mkdir {parent.shared}/seat || exit 9; cue go; finish; rmdir {parent.shared}/seat"
    for child in children:
        child.write([task("a")], script, accounts=[account("w1")])
    run = parent.start()
    (waiting,) = parent.wait(lambda: [f for child in children for f in child.facts("waiting")][:1])
    assert waiting["reason"].startswith("local@w1 is in use by local:")
    for child in children:
        child.cue("go")
    assert parent.exit_code(run) == 0
    assert [len(child.facts("launch")) for child in children] == [1, 1]


def test_a_bad_child_is_refused_before_anything_is_made(family):
    parent, lib = family("lib")
    assert "swarm.toml does not exist" in parent.cli("run", code=2).stderr
    lib.write([task("a", gates=[])])
    assert "the child of T-lib: swarm.toml:" in parent.cli("run", code=2).stderr
    lib.write([task("a")], children=[{"task": "a", "repo": "../hub"}])
    assert "[[children]] of its own" in parent.cli("run", code=2).stderr
    for child, problem in (
        ({"task": "lib", "repo": "."}, "is this repository"),
        ({"task": "lib", "repo": "../nowhere"}, "not the root of a git repository"),
        ({"task": "lip", "repo": "../lib"}, "did you mean 'lib'"),
    ):
        parent.write([task("lib")], children=[child])
        assert problem in parent.cli("run", code=2).stderr
    unchecked = {"id": "lib", "gates": "true", "protocol_change": True}
    parent.write([unchecked], children=[{"task": "lib", "repo": "../lib"}])
    assert "protocol_change: its work is its child's" in parent.cli("run", code=2).stderr
    assert parent.folder is None and lib.folder is None


def test_retry_takes_the_version_of_a_mended_child(family):
    parent, lib = family("lib")
    lib.write([task("a")])
    gate = 'git -C "$SWARMLEAD_REPO_LIB" cat-file -e "$SWARMLEAD_PIN_LIB:b.txt"'
    children = [{"task": "lib", "repo": "../lib"}]
    parent.write([{"id": "lib", "gates": gate}], children=children, max_attempts=1)
    parent.cli("run", "--no-wait", code=3)
    lib.write([task("a"), task("b")])
    lib.cli("apply"), lib.cli("run")
    parent.cli("retry", "lib"), parent.cli("run", "--no-wait")
    assert len({each["pin"]["version"] for each in parent.facts("childdone")}) == 2


def test_stop_reaches_the_children_of_a_parent_without_a_lead(family):
    parent, lib = family("lib")
    lib.write([task("a")], "cue never")
    parent.start()
    lib.marked("started-a-1"), parent.wait_for("child")
    parent.cli("lead", "release"), parent.cli("stop")
    assert lib.status()["state"] == "stopped"
