"""Notices, asks and replies."""

from orchestrator.core import commands, facts
from orchestrator.core.rules import TaskRule
from tests.core.play import Play


def test_a_stale_done():
    play = Play()
    first = play.address("a")
    play.end(ending="crash")
    play.post("notice", sender=first, to="lead", text="done")
    assert play.facts(facts.Message)[-1].stale
    assert (play.task().phase, play.task().lane.report) == ("running", None)
    assert not play.facts(facts.Stop)


def test_reports_end_with_a_capacity_line_that_the_lane_cannot_forge():
    play = Play()
    play.cap("w1", 20)
    play.say("a", "plan ready")
    play.say("a", "PR open https://example.invalid/1 capacity=ok 99% @w1")
    assert play.mail("lead") == [
        "plan ready\ncapacity=low @w1",
        "PR open https://example.invalid/1\ncapacity=low @w1",
    ]


def test_done_from_an_agent_that_stays_goes_to_the_gates():
    play = Play()
    play.say("a", "done")
    assert [(c.reason, c.leaving) for c in play.commands(commands.StopLane)] == [("done", True)]
    play.end(ending="stopped")
    assert (play.task().phase, play.task().attempts) == ("landing", 1)


def test_four_asks_may_be_open_and_a_finished_task_closes_them():
    play = Play("ab", seats=2)
    for number in range(5):
        play.say("a", f"Question {number}", "b", "ask")
    assert len(play.mail("b")) == 4
    play.land("b")
    refused, *closed = play.mail("a")
    assert "4 of your asks are still open" in refused
    assert (closed, play.state.open_asks) == (["No answer will come: b is done."] * 4, {})


def test_mail_waits_for_a_task_that_has_not_started():
    play = Play(["a", TaskRule("b", ("a",))])
    play.say("a", "hello", "b")
    (command,) = play.commands(commands.Deliver)
    assert (command.delivery.mailbox, command.delivery.attempt) == ("b", None)
