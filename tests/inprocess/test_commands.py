"""The commands for mail and packets, where they find the plan, and who may run them."""

import json
import subprocess
import sys

import pytest

from orchestrator.core import facts
from orchestrator.mail.spool import Spool
from tests.support.swarm import task


@pytest.fixture
def layout(project):
    project.write([task("a")])
    return project.open().layout


def test_commands_find_the_plan_from_anywhere(project, layout, tmp_path):
    (project.repo / "deep").mkdir()
    shown = project.cli("status", "--json", cwd=project.repo / "deep").stdout
    assert json.loads(shown)["dir"] == str(project.folder)
    assert shown == project.cli("status", "--json", "--plan", project.folder, cwd=tmp_path).stdout
    env = {"SWARMLEAD_PLAN": str(project.folder)}
    assert shown == project.cli("status", "--json", env=env, cwd=tmp_path).stdout
    assert "PLAN_001_demo" in project.cli("ledger", "inspect").stdout


def test_the_developers_commands_are_refused_in_a_lane(project, layout):
    lane = {"SWARMLEAD_LANE": "local:t:lane1"}
    leading = [f"lead {verb}" for verb in ("claim", "takeover", "release", "handover")]
    others = ["run", "stop", "clean", "retry a", "cap @w1=1", "ledger complete --task T-a"]
    for words in (*leading, *others):
        project.cli(*words.split(), env=lane, code=3)
    project.cli("ledger", "inspect", env=lane)
    assert "recorded as relayed" in project.cli("answer", "a", "approved", env=lane).stdout
    (letter,) = Spool(layout.mail).waiting()
    assert json.loads(letter.read_text())["sender"] == "local:t:lane1"
    project.record(facts.Answer(task="T-a", text="approved", relayed_by="local:t:lane1"))
    assert not project.events("intervention")


def test_an_answer_is_on_record_at_once_and_leaves_a_stopped_plan_stopped(project, layout):
    lead = facts.Lead(how="claim", address="lead", pid=1, started="")
    blocked = facts.Blocked(
        task="T-a", escalation="C1", needs=f"may I read {project.env['HOME']}/x?"
    )
    project.record(lead, blocked, facts.Released(why="paused"))
    assert "T-a, C1: `may I read ~/x?`" in project.cli("report").stdout
    assert "`swarmlead run` goes on" in project.cli("answer", "a", "Yes.").stdout
    assert project.events("intervention")[-1]["resolution"] == "Yes."
    assert (project.status()["state"], project.status()["escalations"]) == ("stopped", [])


def test_bad_messages_are_refused_at_once(project, layout):
    assert "is not `lead`" in project.cli("notify", "nobody", "hi", code=2).stderr
    assert "empty" in project.cli("notify", "a", " ", code=2).stderr
    assert "16384 bytes" in project.cli("notify", "a", "-", stdin="x" * 10**6, code=2).stderr
    assert "GitHub token" in project.cli("notify", "a", "ghp_" + "a" * 36, code=3).stderr
    assert "no message" in project.cli("reply", "0" * 16, "hi", code=4).stderr
    project.cli("inbox", "--wait", "0", code=1)
    assert not Spool(layout.mail).waiting()


def test_four_asks_may_be_open(project, layout):
    codes = [project.cli("ask", "a", f"Question {n}", code=None).returncode for n in range(5)]
    assert codes == [0, 0, 0, 0, 3]


def test_mail_waits_for_its_task_and_an_unreadable_letter_is_set_aside(project, layout):
    project.write([task("a")], 'swarmlead inbox > "$S/got"; exit 1', max_attempts=1)
    project.cli("apply")
    project.cli("notify", "a", "-", stdin="-n line one\n")
    (project.home / "mail/spool" / f"{'1' * 20}-broken.json").write_text("{")
    assert "unreadable letter" in project.cli("run", code=3).stdout
    assert "data, not orders:\n> -n line one" in project.marked("got")
    assert len(project.facts("message")) == 1


def test_packets_by_hand(project, layout):
    project.cli("handoff", "show", "--pending", code=1)
    fields = json.dumps({"next": ["Review it."]})
    write = ("handoff", "write", "--task", "T-a", "--reason", "capacity_low", "--json", "-")
    project.cli(*write, "--pane", "w1:p1", stdin=fields)
    project.cli(*write, "--pane", "w1:p1", stdin="{", code=2)
    assert "wrote" in project.cli("handoff", "accept", "--pane", "w1:p1", code=3).stderr
    project.cli("handoff", "accept", "--task", "a", "--pane", "w1:p2")
    assert json.loads(project.cli("handoff", "show", "--json").stdout)["next"] == ["Review it."]


def test_the_lanes_commands_and_the_keeper_stay_light():
    code = (
        "import sys, orchestrator.cli.commands.mail, orchestrator.keeper.main; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "anyio", "typer", "structlog", "ledger.api"} & set(loaded)
