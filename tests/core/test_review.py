"""Who reviews a task, and what a reviewer's end means."""

import json

import pytest

from orchestrator.core import facts
from orchestrator.core.rules import TaskRule, account_named
from tests.core.play import Play

ONE, BOTH = ["one@w1", "one@w2"], ["one@w1", "one@w2", "two@w1"]
PROTOCOL = TaskRule("a", protocol_change=True)


def propose(play):
    play.end()
    intent = facts.Intent(task="a", commit="c", contract="", gates=())
    play.conclude(facts.Proposed(task="a", base="b", work="w", intent=intent))
    return play


def review(play, text, **result):
    play.say("a", text)
    play.end(**result)


def lanes(play):
    return [(each.account[:3], each.review) for each in play.facts(facts.Launch)]


def test_a_reviewer_of_another_vendor_decides():
    play = propose(Play(pool=BOTH))
    review(play, "REVIEW: critical: a.txt:1 is a draft")
    assert "a.txt:1 is a draft" in play.task().landing.rejection.reason
    assert not play.facts(facts.Intent)
    review(propose(play), "REVIEW: clean")
    assert lanes(play) == [("one", False), ("two", True)] * 2
    assert (play.task().phase, play.task().attempts) == ("landing", 2)


def test_one_vendor_reviews_itself_but_never_a_protocol_change():
    assert lanes(propose(Play(pool=ONE))) == [("one", False), ("one", True)]
    play = propose(Play([PROTOCOL], ONE))
    assert "a reviewer of another vendor" in play.task().escalation.needs
    play.amend({"lanes_per_account": dict.fromkeys(map(account_named, BOTH), 1)})
    assert lanes(play) == [("one", False), ("two", True)]


@pytest.mark.parametrize(
    ("text", "altered", "reason"),
    [
        ("REVIEW: clean", "it altered the tree", "it altered the tree"),
        ("done", None, "it gave no verdict"),
        ("REVIEW: clean-up deletes user data", None, "it gave no verdict"),
    ],
)
def test_a_reviewer_that_fails_costs_the_task_no_attempt(text, altered, reason):
    play = propose(Play(pool=BOTH, max_attempts=2))
    for _ in range(2):
        review(play, text, altered=altered, detail="REVIEW: clean")
    task = play.task()
    assert f"its review failed 2 times; the last time: {reason}" in task.escalation.needs
    assert (task.attempts, task.retries.failures) == (1, 0)
    play.post("retry", task="a")
    review(play, "REVIEW: clean")
    assert task.phase == "landing"


@pytest.mark.parametrize(("state", "failures"), [("error", 0), ("critical", 1)])
def test_a_review_command_that_is_not_clean_blocks_the_task(state, failures):
    play = Play(max_attempts=1)
    play.end()
    play.conclude(facts.Reviewed(task="a", state=state, by="command", findings="a leak"))
    assert "a leak" in play.task().escalation.needs
    assert (play.task().retries.failures, play.facts(facts.Intent)) == (failures, [])
    play.amend()
    assert ("a" in play.memory.landings) is (state == "error")


def test_an_author_cannot_review_itself():
    play = Play(pool=BOTH)
    play.say("a", "REVIEW: clean")
    assert propose(play).task().lane.launch.review and not play.facts(facts.Reviewed)


def test_what_becomes_a_protocol_change_under_review_is_not_cleared_by_its_own_vendor():
    play = propose(Play(pool=ONE))
    play.amend({"tasks": (PROTOCOL,)}, changed={"a": "protocol_change"})
    review(play, "REVIEW: clean")
    assert (play.task().review.cleared_by_lane, play.facts(facts.Intent)) == (None, [])


def test_a_task_that_is_skipped_under_review_comes_back_to_its_review():
    play = propose(Play(["a", TaskRule("other", agent="none")], BOTH))
    play.amend(skipped=["a"])
    assert play.task().lane.stop.reason == "amended"
    play.end(ending="stopped")
    assert (play.task().phase, play.facts(facts.Reviewed)) == ("skipped", [])
    play.amend(restored=["a"])
    assert (play.task().phase, play.task().attempts) == ("landing", 1)


def answer(verdict="clean", brief_met=True):
    return json.dumps({"verdict": verdict, "brief_met": brief_met, "findings": ""})


@pytest.mark.parametrize(
    ("said", "state"),
    [
        (answer(), "clean"),
        (answer("critical"), "critical"),
        (answer(brief_met=False), "critical"),
        ('{"verdict": "clean"}', "incomplete"),
        (None, "incomplete"),
    ],
)
def test_of_an_agent_that_can_answer_only_the_answer_counts(said, state):
    play = propose(Play(pool=BOTH, answering=frozenset(["two"])))
    play.say("a", "REVIEW: clean")
    assert not play.task().lane.stop
    play.end(answer=said)
    assert play.facts(facts.Reviewed)[0].state == state


def test_another_vendor_is_only_preferred_and_a_command_agent_does_not_review_unasked():
    readings = {"one@w1": 90, "two@w1": 2}
    play = propose(Play(pool=list(readings), readings=readings))
    assert lanes(play) == [("one", False), ("one", True)]
    play = propose(Play(pool=BOTH, reviewers=frozenset(["one"])))
    assert lanes(play) == [("one", False), ("one", True)]


def test_accept_sets_aside_only_the_last_refusal_and_only_for_that_work():
    play = Play(max_attempts=1)
    play.end(), play.conclude(facts.Rejected(task="a", reason="a gate failed"))
    play.post("accept", task="a")
    assert play.task().escalation and not play.task().landing.waived
    play.post("retry", task="a"), play.end()
    play.conclude(facts.Rejected(task="a", reason="a key", waivable="strays"))
    play.post("accept", task="a")
    assert play.task().landing.waived == {"strays"} and "a" in play.memory.landings
    play.conclude(facts.Rejected(task="a", reason="a gate failed"))
    play.post("retry", task="a")
    assert play.running() and not play.task().landing.waived
