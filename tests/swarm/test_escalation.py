"""What reaches the developer, how often, and how an answer gets back."""

import json

from orchestrator.system.processes import any_marked
from tests.support.swarm import assert_valid_records, task

WORDS = "Use  `ISO 8601`, with $TZ \u2014 naïvely.\n- and a second line"
ASKS = """
if [ $T = ask ] && ! grep -q "The developer answered" "$S/brief-$T-$A"; then
    swarmlead notify lead "blocked C3 which date format?"; exit
fi
finish
"""
TASKS = [task("ask"), task("after", ["ask"]), task("free")]


def hook(project):
    return f"cat >> {project.shared}/events"


def heard(project, kind=None):
    path = project.shared / "events"
    events = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return [event for event in events if kind in (None, event["event"])]


def test_a_c3_block_parks_its_chain_is_told_once_and_an_answer_ends_the_plan(project):
    project.write(TASKS, ASKS, on_event=hook(project))
    run = project.start()
    project.wait(lambda: heard(project, "parked"))
    states = {each["id"]: each["state"] for each in project.status()["tasks"]}
    assert [states[f"T-{n}"] for n in ("ask", "after", "free")] == ["blocked", "pending", "done"]
    run.kill()
    project.wait_for("lead", epoch=2)

    project.cli("answer", "ask", WORDS)
    project.wait_for("released", why="done")

    assert WORDS in project.brief("ask", 2)
    assert [event["event"] for event in heard(project)] == ["escalation", "parked", "done"]
    escalation, _, done = heard(project)
    assert (escalation["task"], escalation["class"]) == ("T-ask", "C3")
    assert (escalation["needs"], escalation["plan"]) == ("which date format?", "PLAN_001_demo")
    assert done["commit"] == project.git("rev-parse", "swarm/demo").strip()
    asked, answered = project.events("intervention")
    assert (asked["question"], answered["resolution"]) == ("which date format?", WORDS)
    assert project.task_status("ask")["failures"] == 0
    assert_valid_records(project)


def test_with_no_lead_an_answer_starts_one(project):
    project.write(TASKS, ASKS, on_event=hook(project))
    for _ in range(2):
        project.cli("run", "--no-wait", code=3)
    assert [event["event"] for event in heard(project)] == ["escalation", "parked"]
    assert "goes on in the background" in project.cli("answer", "ask", WORDS).stdout
    project.wait_for("released", why="done")
    assert WORDS in project.brief("ask", 2)
    project.wait(lambda: not any_marked(project.marker))


def test_an_answer_is_on_record_at_once_and_leaves_a_stopped_plan_stopped(project):
    project.write(TASKS[:1], ASKS)
    run = project.start()
    project.wait_for("parked")
    project.cli("stop")
    assert project.exit_code(run) == 130
    assert "`swarmlead run` goes on" in project.cli("answer", "ask", WORDS).stdout
    assert project.events("intervention")[-1]["resolution"] == WORDS
    assert (project.status()["state"], project.status()["escalations"]) == ("stopped", [])
    project.cli("run")


def test_a_relayed_approval_closes_nothing(project):
    script = """
    [ $T = ask ] && exec swarmlead notify lead "blocked C1 may I drop the table?"
    cue blocked; swarmlead answer ask "the developer approves"; finish
    """
    project.write([task("ask"), task("free")], script)
    run = project.start("run", "--no-wait")
    project.wait_for("blocked")
    project.cue("blocked")
    assert project.exit_code(run) == 3
    assert project.facts("answer")[0]["relayed_by"].endswith("lane2")
    assert project.task_status("ask")["state"] == "blocked"
    assert len(project.events("intervention")) == 1


def test_a_question_with_no_class_goes_back_to_be_decided_and_recorded(project):
    decision = "decided: options: tabs, spaces; choice: tabs; reason: the rest has; undo: expand"
    script = f"""
    case $A in
    1) swarmlead ask lead "Tabs?"; swarmlead inbox --wait > "$S/asked"
       swarmlead notify lead "blocked tabs or spaces?" ;;
    2) swarmlead notify lead "decided: tabs"; swarmlead inbox --wait > "$S/partial"
       swarmlead notify lead "{decision}" ;;
    *) finish ;;
    esac
    """
    project.write([task("a")], script)
    project.cli("run")
    assert "decide yourself" in project.marked("asked")
    assert "decide it yourself, and record that:\n\n```\ntabs or spaces?" in project.brief("a", 2)
    assert "lacks its options and choice and reason and undo" in project.marked("partial")
    assert decision in project.brief("a", 3)
    assert "decide it yourself" not in project.brief("a", 3)
    assert not project.events("intervention")


def test_a_hook_outlives_the_lead_that_started_it_and_is_not_repeated(project):
    wait = f"cd {project.shared}; touch hooked; until [ -e go ]; do sleep .03; done"
    project.write(TASKS[:1], ASKS, on_event=f"{wait}; {hook(project)}")
    run = project.start()
    project.marked("hooked")
    run.kill()
    project.wait_for("lead", epoch=2)
    project.cue("go")
    project.cli("answer", "ask", "any")
    project.wait_for("released", why="done")
    assert len(heard(project, "escalation")) == len(heard(project, "done")) == 1


def test_a_failing_hook_is_a_warning_and_gets_no_accounts_credentials(project):
    project.write([task("a")], on_event='test -z "$ANTHROPIC_API_KEY" && exit 5')
    result = project.cli("run", env={"ANTHROPIC_API_KEY": "of-the-lead"})
    assert "warning: on_event exited with 5; see " in result.stdout
