"""Which model a lane gets, and what follows when an account has a problem."""

import pytest

from orchestrator.core import facts
from orchestrator.core.rules import TaskRule
from tests.core.play import Play

LADDER = {"retry_models": {"pi": ["cheap", "fair", "strong"]}, "max_attempts": 9}


def models(play):
    return [launch.model for launch in play.facts(facts.Launch)]


@pytest.mark.parametrize(
    ("usual", "own", "expected"),
    [
        (None, {}, [None, "cheap", "fair", "strong"]),
        ("fair", {}, [None, "strong", "strong", "strong"]),
        ("fair", {"pi": "cheap"}, ["cheap", None, "strong", "strong"]),
        ("cheap", {"pi": "strong"}, ["strong"] * 4),
        (None, {"another": "strong"}, [None, "cheap", "fair", "strong"]),
    ],
)
def test_each_failure_moves_a_task_to_the_next_model(usual, own, expected):
    play = Play([TaskRule("a", models=own)], usual_models={"pi": usual}, **LADDER)
    play.end("a", "crash")
    play.end("a", "done")
    play.conclude(facts.Rejected(task="a", reason="its gate fails"))
    play.end("a", "stalled")
    assert models(play) == expected


@pytest.mark.parametrize("ending", ["overload", "context_full", "setup_failed", "lost"])
def test_what_is_no_fault_of_the_model_changes_nothing(ending):
    play = Play([TaskRule("a", models={"pi": "cheap"})], **LADDER)
    play.end("a", ending)
    play.wait(10)
    assert models(play) == ["cheap", "cheap"]


def test_a_tasks_unknown_model_stops_that_task_alone():
    play = Play([TaskRule("a", models={"pi": "typo"}), "b"], pool=("pi@w1", "pi@w2"), max_lanes=1)
    play.end("a", "model", detail="404")
    play.end("a", "model", detail="404")
    [blocked] = play.facts(facts.Blocked)
    assert (blocked.task, blocked.account, blocked.escalation) == ("a", None, "C2")
    assert "typo: 404" in blocked.needs and play.task().retries.failures == 0
    assert (play.running(), play.used()) == (["b"], ["pi@w1", "pi@w2", "pi@w1"])

    play.land("b")
    play.amend({"tasks": (TaskRule("a", models={"pi": "right"}), TaskRule("b"))})
    assert (play.running(), models(play)[-1]) == (["a"], "right")


@pytest.mark.parametrize("ending", ["login", "billing", "model", "program"])
def test_an_accounts_problem_is_escalated_once_and_charged_to_nobody(ending):
    play = Play("ab", pool=("pi@w1", "pi@w2"), seats=2, max_attempts=1)
    play.end("a", ending)
    assert [each.account for each in play.facts(facts.Blocked)] == ["pi@w1"]
    assert (play.used()[-1], play.task().retries.failures) == ("pi@w2", 0)


def test_a_task_does_not_get_around_a_spending_cap_on_the_same_vendor():
    play = Play("ab", pool=("pi@w1", "pi@w2"), max_lanes=1)
    play.end("a", "billing", capped=True)
    assert (play.running(), play.used()[-1]) == (["b"], "pi@w2")
    play.land("b")
    assert play.running() == []
    play.post("retry", task="a")
    assert play.running() == ["a"]
