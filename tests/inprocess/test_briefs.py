"""What an agent is given: its variables and its brief."""

import os

from orchestrator.core import facts
from orchestrator.lead.attempts import brief
from tests.inprocess.bench import launch
from tests.support.swarm import account, task


def test_a_lane_gets_its_environment_and_a_whole_brief_without_secrets(project):
    os.environ["DEPLOY_TOKEN"] = "hunter2hunter2"
    gate = "test -f a.txt && test \"$(echo 'x  y')\" = 'x  y'"
    tasks = [task("a", brief="Use the token hunter2hunter2.\nSecond line.", gates=[gate])]
    accounts = [account("w1", env={"COLOUR": "red"}), account("w2", env={"SHAPE": "round"})]
    project.write(
        tasks, 'env > "$S/env"; pwd > "$S/cwd"; exit 1', accounts=accounts, max_attempts=1
    )
    project.cli("run", code=3, env={"SHAPE": "inherited"})

    env = dict(line.split("=", 1) for line in project.marked("env").splitlines())
    (launch,) = project.facts("launch")
    assert {name: env[f"SWARMLEAD_{name}"] for name in ("PLAN", "TASK", "ATTEMPT", "LANE")} == {
        "PLAN": str(project.folder),
        "TASK": "T-a",
        "ATTEMPT": "1",
        "LANE": launch["address"],
    }
    assert (env["SWARMLEAD_PROFILE"], env["SWARMLEAD_SLOT"], env["COLOUR"]) == ("w1", "1", "red")
    assert not {"SHAPE", "SWARMLEAD_PACKET"} & env.keys()
    brief = project.brief("a")
    for part in ("Make some files", "Second line.", gate, project.marked("cwd"), "- a.txt"):
        assert part in brief
    assert "swarmlead notify lead" in brief
    assert "hunter2" not in brief


def test_a_brief_has_the_answers_the_open_question_and_the_decisions_of_earlier_attempts(project):
    project.write([task("a")])
    parts = project.parts()
    subject, plan = parts.state.tasks["T-a"], parts.local.plan
    subject.past.own_question, subject.past.decisions = "tabs or spaces?", ["decided: tabs"]
    subject.steering.answers = [facts.Answer(task="T-a", text="Blue; and `keep $(this)`")]
    parts.progress.start("T-a")
    text = brief.compose(plan, launch(2), subject, None, None, plan.layout)
    assert "decide it yourself, and record that:\n\n```\ntabs or spaces?" in text
    assert "decided: tabs" in text
    assert "The developer answered:\n\n```\nBlue; and `keep $(this)`" in text
