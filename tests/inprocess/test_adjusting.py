"""Lanes ask for wider `touches`, split their tasks, and leave notes."""

import pytest

from orchestrator.core.requests import read_request
from orchestrator.errors import WrongState
from orchestrator.plan import adjusting
from orchestrator.plan.stored_settings import StoredSettings
from tests.inprocess.bench import launch
from tests.support.swarm import assert_valid_records, task

ASK = 'ask() { swarmlead notify lead "$1"; swarmlead inbox --wait 60 >> "$S/outcomes"; }'


def test_the_lead_grants_only_what_is_in_scope_and_collides_with_nothing(project):
    tasks = [
        task("a", gates=["test -f a.txt", "sh lib/check.sh"], locks="db", protocol_change=True),
        task("beside", touches=["lib/beside/"]),
        task("later", ["a"], touches=["lib/later.py"]),
    ]
    project.write(tasks, scope=["lib/", "*.txt"], keep_out=["lib/keys/*.pem"], test="true")
    records = project.open()
    settings, state = StoredSettings.load(records.layout).settings, records.state()

    def decide(text):
        request = read_request(text, launch(), "id")
        if request.addition:
            return adjusting.with_task(settings, state, request.addition)[0]
        return adjusting.widened(settings, state, "T-a", request.paths)

    wider = decide("touches: `lib/new.py`, lib/later.py\nIt has the parser.")
    assert wider.task("T-a").touches[-2:] == ["lib/new.py", "lib/later.py"]
    follow_up = decide("follow-up: More\nDo more.").task("T-a-follow-up-1")
    assert (follow_up.needs, follow_up.touches) == (["T-a"], ["a.txt", "half.txt"])
    assert follow_up.protocol_change and follow_up.locks == ["db"]
    for text, why in {
        "touches: lib/beside/x.py": "collides with T-beside",
        "touches: Makefile": "outside the plan's scope",
        "touches: lib/../Makefile": "from the root",
        "touches: lib/keys/a.pem": "only the developer",
        "touches: lib/keys": "only the developer",
        "touches: lib/": "only the developer",
        "touches: lib/check.sh": "only the developer",
        "touches: lib/*.py": "no pattern",
        "touches: ../x.txt": "from the root",
        "touches: .": "from the root",
        "touches:": "name 1 to 50",
        "split: No words": "what to do",
        "split: A gate\ngate: true\nDo it.": "word for word",
        "follow-up: A gate\ngate: test -f a.txt\nDo it.": "only a split",
        "follow-up: Wide\ntouches: Makefile\nDo it.": "outside the plan's scope",
        "follow-up: Near\ntouches: lib/beside/y\nDo it.": "collides with T-beside",
    }.items():
        with pytest.raises(WrongState, match=why):
            decide(text)


def test_adjustments_are_recorded_outlast_apply_and_reach_later_briefs(project):
    agent = f"""{ASK}
    case $T in
    a)  ask "touches: Makefile"
        ask "touches: extra.txt"
        ask "split: Fixes #1 [skip ci]\ngate: test -f half.txt\nWrite the other half."
        swarmlead notify lead "note: a.txt has one word"
        swarmlead notify lead "learned: make is slow"
        finish; touch extra.txt ;;
    a-part-1) touch half.txt ;;
    b) test -f half.txt && finish ;;
    esac"""
    tasks = [task("a", gates=["test -f a.txt", "test -f half.txt"]), task("b", ["a"])]
    project.write(tasks, agent, scope=["*.txt"])
    project.exit_code(project.start())
    assert project.status()["state"] == "done", project.output
    declined, widened, split = (project.shared / "outcomes").read_text().split("[swarmlead]")[1:]
    assert "blocked C1" in declined and "granted" in widened and "T-a-part-1 will" in split
    assert [each["task"] for each in project.facts("launch")] == ["T-a", "T-a-part-1", "T-b"]
    for words in ("a.txt, extra.txt", "a.txt has one word", "make is slow (T-a)"):
        assert words in project.brief("b")
    assert "\nFixes 1 skip ci\n" in project.git("log", "--format=%s", "swarm/demo")
    assert "no edits to apply" in project.cli("apply").stdout
    mechanisms = [each["mechanism"] for each in project.events("approval")]
    assert mechanisms == ["plan_authorship", "pre_authorization", "pre_authorization"]
    assert "T-a may change extra.txt" in project.cli("report").stdout
    assert_valid_records(project)
    project.cli("audit")


def test_no_lane_changes_what_the_developer_keeps_out(project):
    project.write([task("a", touches=[])], "finish; touch .env", keep_out=[".env"], max_attempts=1)
    assert ".env, which is in `keep_out`" in project.cli("run", code=3).stdout
