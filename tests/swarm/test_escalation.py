"""How an escalation reaches the developer across a change of lead, and an answer gets back."""

import json

from orchestrator.system.processes import any_marked
from tests.support.desktop import Desktop
from tests.support.swarm import assert_valid_records, task

WORDS = "Use  `ISO 8601`, with $TZ \u2014 naïvely.\n- and a second line"
ASKS = """
if [ $T = ask ] && ! grep -q "The developer answered" "$S/brief-$T-$A"; then
    swarmlead notify lead "blocked C3 which date format?"; exit
fi
finish
"""


def hook(project):
    return f"cat >> {project.shared}/events"


def heard(project, kind=None):
    path = project.shared / "events"
    events = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return [event for event in events if kind in (None, event["event"])]


def test_a_hook_outlives_its_lead_and_is_not_repeated_and_an_answer_starts_a_lead(project):
    wait = f"cd {project.shared}; touch hooked; until [ -e go ]; do sleep .1; done"
    project.write([task("ask")], ASKS, on_event=f"{wait}; {hook(project)}")
    desktop = Desktop(project)
    run = project.start("run", "--no-wait")
    project.marked("hooked")
    run.kill()
    project.wait_for("lead", epoch=2)
    project.cue("go")
    project.wait_for("released", why="parked")
    assert "swarmlead answer ask" in project.cli("status").stdout

    assert "goes on in the background" in project.cli("answer", "ask", WORDS).stdout
    project.wait_for("released", why="done")

    assert WORDS in project.brief("ask", 2)
    assert [event["event"] for event in heard(project)] == ["escalation", "parked", "done"]
    escalation, _, done = heard(project)
    assert (escalation["task"], escalation["class"]) == ("T-ask", "C3")
    assert (escalation["needs"], escalation["plan"]) == ("which date format?", "PLAN_001_demo")
    assert done["commit"] == project.git("rev-parse", "swarm/demo").strip()
    asked, answered = project.events("intervention")
    assert (asked["question"], answered["resolution"]) == ("which date format?", WORDS)
    assert_valid_records(project)
    project.wait(lambda: not any_marked(project.marker))
    assert desktop.titles() == ["demo needs you", "demo is done"]
