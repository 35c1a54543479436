"""A parent plan, and what it learns of a child plan in another repository."""

import json
from types import SimpleNamespace

import anyio

from orchestrator.core import commands, facts
from orchestrator.lead.delivery.children import Children
from orchestrator.lead.effects import Effects
from orchestrator.plan.layout import Layout
from tests.simulation.fakes import nothing_async
from tests.support.swarm import task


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


def test_a_parent_closes_its_task_on_its_own_gate_and_retry_takes_a_mended_child(family):
    parent, lib = family("lib")
    lib.write([task("a")])
    gate = 'git -C "$SWARMLEAD_REPO_LIB" cat-file -e "$SWARMLEAD_PIN_LIB:b.txt"'
    children = [{"task": "lib", "repo": "../lib"}]
    parent.write([{"id": "lib", "gates": gate}], children=children, max_attempts=1)
    parent.cli("run", code=3)
    assert lib.status()["state"] == "done"
    assert "failed 1 times; the last time: the gate `git" in parent.task_status("lib")["reason"]
    lib.commit({"b.txt": "b\n"})
    lib.git("merge", "-q", "--no-edit", "swarm/demo")
    lib.git("branch", "-f", "swarm/demo", "main")
    lib.cli("run")
    parent.cli("retry", "lib"), parent.land()
    assert len({each["pin"]["version"] for each in parent.facts("childdone")}) == 2
    assert not parent.facts("launch")


def test_a_childs_blockers_park_its_parent_and_its_version_reaches_a_lane_and_the_report(family):
    parent, lib = family("lib")
    script = "[ $T = a ] && finish"
    lib.write([task("a"), task("b")], script, max_attempts=1, finish={"tag": "v2"}, review=False)
    settings = {"children": [{"task": "lib", "repo": "../lib"}]}
    settings["on_event"] = f"cat >> {parent.shared}/events"
    parent.write([task("lib")], "echo $SWARMLEAD_PIN_LIB > lib.txt", **settings)

    said = parent.cli("run", code=3).stdout
    assert f"as T-b needs you (C4); run: swarmlead status --plan {lib.folder}" in said
    assert str(lib.folder) in parent.cli("answer", "lib", "either", code=4).stderr
    assert not parent.facts("answer")
    parent.cli("run", code=3)
    assert len(lib.facts("blocked")) == 1
    lib.cli("retry", "b")
    parent.cli("run", code=3)
    events = map(json.loads, parent.marked("events").splitlines())
    assert [event["event"] for event in events] == ["waiting", "parked"] * 2
    assert len([each for each in parent.facts("milestone") if "needs you" in each["text"]]) == 2

    lib.cli("skip", "b")
    parent.land()
    assert parent.landed("lib.txt") == "v2\n"
    report = parent.cli("report").stdout
    assert "- T-lib: `v2`, commit " + lib.git("rev-parse", "v2^{}")[:12] in report
    assert "- T-lib: its child is done without T-b." in report
    assert "- Not included: the child plans of T-lib" in report


def test_a_child_that_waits_past_its_horizon_reaches_the_parent(family):
    parent, lib = family("lib")
    lib.write([task("a")], horizon="1s")
    lib.record(facts.Capacity(account="local@w1", verdict="critical", headroom=0, resets_at=4e9))
    parent.cli("run", code=3)
    assert "its plan needs you (C7)" in parent.facts("parked")[-1]["reason"]
    assert Children._is_stuck(SimpleNamespace(_no_wait=False), lib.state())


def test_a_childs_damaged_records_are_an_error_that_only_sets_its_task_back(family):
    parent, lib = family("lib")
    lib.write([task("a")])
    folder = lib.open().layout.folder
    parent.record(facts.Child(task="T-lib", folder=str(folder)))
    parts = parent.parts()
    Layout(folder).settings_file.write_text("{")
    effects = Effects(parts, None, nothing_async, nothing_async)
    outcome = anyio.run(effects._outcome_of, commands.Follow("T-lib")).fact
    assert isinstance(outcome, facts.Setback) and "records cannot be read" in outcome.reason
