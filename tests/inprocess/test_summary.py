"""The summary with which `run` ends."""

import json

import pyte
import pytest

from orchestrator.core import facts
from orchestrator.core.evidence import ChangedCheck, Evidence, Names
from orchestrator.views.watch.summary import ROWS, summary
from tests.inprocess.bench import launch
from tests.support.swarm import task


def test_a_finished_run_says_what_landed_on_what_evidence_and_what_comes_next(project):
    project.write([task("a"), task("b", gates=["true"])])
    said = [project.cli("run").stdout.rpartition("\n\n")[2].splitlines() for _ in range(2)]
    assert said[0] == said[1]
    assert said[0].pop(4).startswith("Cost: unknown, as no agent reported it; 2 lanes in ")
    assert said[0] == [
        "PLAN_001_demo: done, 3 of 3 done, on swarm/demo",
        "  1 proved by a check that fails without the change: a",
        "  1 passed the checks, but not proved: b",
        "  the whole branch passed its checks, with no clean review",
        "Review it with: swarmlead web",
        "Take the work with: git merge swarm/demo",
    ]


def test_delivered_work_is_merged_in_its_pull_request(project):
    project.write([task("a")], review="echo REVIEW: clean")
    project.cli("run")
    address = "https://forge.invalid/a/b/pull/7"
    published = facts.Published(commit="c", remote="origin", tag="v1", pull_request=address)
    records = project.record(published, facts.Followed(outcome="green"))
    lines = summary(records, records.state(), 80)
    assert "  the whole branch passed its checks and its review" in lines
    assert lines[-3:] == [
        "Delivered: pushed to origin, tagged v1",
        "Review it with: swarmlead web",
        f"Pull request (green): {address}",
    ]


def test_in_json_it_is_one_note_with_what_needs_you(project):
    project.write([task("a")])
    project.record(facts.Blocked(task="T-a", escalation="C3", needs="which\ncolour?\x1b[2J"))
    *_, note = map(json.loads, project.cli("run", "--json", code=3).stdout.splitlines())
    assert note["event"] == "note"
    assert note["summary"].splitlines() == [
        "PLAN_001_demo: parked, 0 of 2 done, on swarm/demo",
        "Needs you",
        r"  T-a needs you (C3): which colour?\x1b[2J",
        '    then: swarmlead retry a, or swarmlead answer a "..."',
        "Cost: none, as no agent has started",
        "Review it with: swarmlead web",
        "Go on with: swarmlead run",
    ]


@pytest.mark.parametrize(
    ("second", "cost"),
    [
        ({"tokens": 500, "cost_usd": 1}, "Cost: $2.50 and 1,500 tokens; 2 lanes"),
        ({"tokens": 500}, "Cost: at least $1.50 and 1,500 tokens; 2 lanes"),
    ],
)
def test_a_cost_that_a_lane_has_not_reported_is_not_taken_for_nothing(project, second, cost):
    project.write([task("a")])
    for number, usage in enumerate([{"tokens": 1000, "cost_usd": 1.5}, second], 1):
        end = facts.End(task="T-a", attempt=number, ending="crash", next="retry", **usage)
        records = project.record(launch(number), end)
    lines = summary(records, records.state(), 80)
    assert lines[-3].startswith(cost) and lines[-1] == "Go on with: swarmlead run"


def test_a_thousand_tasks_fit_one_screen(project):
    project.write([{"id": f"task-{n}", "gates": "true"} for n in range(1000)])
    state = (records := project.open()).state()
    tasks, altered = list(state.tasks.values()), ChangedCheck(how="gone", what=Names())
    for number, each in enumerate(tasks[:800]):
        each.phase, each.landing.flaky = "done", ("a test",)
        each.landing.closed_by = ["proved", "reviewed", "gates", "accepted", None][number % 5]
        each.landing.evidence = Evidence(changed_checks=(altered,))
    for each in tasks[800:900]:
        each.phase, each.skipped = "skipped", True
    for each in tasks[900:999]:
        state.apply(facts.Blocked(task=each.id, escalation="C3", needs="期限? " * 400))
    state.apply(facts.Waiting(task="T-task-999", reason="run: a\n" * 30, for_developer=True))

    for width in (40, 80, 200):
        lines, screen = summary(records, state, width), pyte.Screen(width, 100)
        pyte.Stream(screen).feed("".join(f"{line}\r\n" for line in lines))
        text = "\n".join(lines)
        assert screen.cursor.y <= ROWS
        assert f"Needs you: {100 - text.count('then: ')} more in `swarmlead status`" in text
        assert 'swarmlead answer task-900 "..."' in text and "swarmlead web" in text
    assert "  160 accepted by you: task-3, task-8, " in text and "100 skipped or dropped" in text
