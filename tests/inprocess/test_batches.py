"""Landings that wait for the machine share one run of the tests."""

import threading

import pytest

from orchestrator.lead.checks.batches import Batches
from orchestrator.settings import model
from tests.support.swarm import task

NAMES = "abcde"


@pytest.fixture(autouse=True)
def all_wait_for_one_turn(monkeypatch):
    """No turn is given until every task waits for one."""
    has_gathered, give_turns = threading.Event(), Batches._give_turns

    def once_gathered(self):
        if len(self._waiting) == len(NAMES):
            has_gathered.set()
        if has_gathered.is_set():
            give_turns(self)

    monkeypatch.setattr(model, "suites_that_fit", lambda: 1)
    monkeypatch.setattr(Batches, "_give_turns", once_gathered)


def write(project, agent="finish", **settings):
    test = f"echo $(ls *.txt) >> {project.shared}/tests; ! grep -s broken *.txt"
    project.write([task(name) for name in NAMES], agent, test=test, max_lanes=5, **settings)


def trees_tested(project):
    return (project.shared / "tests").read_text().splitlines()


def test_right_tasks_share_one_run(project):
    write(project)
    project.cli("run")
    everything = " ".join(f"{name}.txt" for name in NAMES)
    assert trees_tested(project) == ["", everything, everything]
    project.cli("audit")


def test_the_task_that_breaks_a_batch_is_the_only_one_sent_back(project):
    write(project, "finish; [ $T$A != c1 ] || echo broken > c.txt")
    project.cli("run")
    assert [each["task"] for each in project.facts("rejected")] == ["T-c"]
    assert "broken" not in project.git("log", "-p", "swarm/demo")


def test_no_task_lands_on_a_run_with_one_that_is_then_refused(project):
    # Each of the others breaks the tests, unless the last in the queue is there too.
    last = "[ $(ls *.txt | wc -l) = 5 ]"
    project.write(
        [task(name) for name in NAMES],
        test=f"! ls *.txt || {last}",
        review=f"! {last}",
        max_lanes=5,
        max_attempts=1,
    )
    project.cli("run", code=3)
    assert not project.facts("landed")
