"""What reaches the developer, and what an answer or a retry does."""

from orchestrator.core import commands, events, facts
from orchestrator.core.reasons import why_waiting
from orchestrator.core.rules import TaskRule
from orchestrator.lead.delivery.hooks import current_events
from tests.core.play import Play

CHAIN = ["a", TaskRule("after", ("a",)), "free"]


def test_a_task_out_of_attempts_blocks_only_its_chain_and_is_escalated_once():
    play = Play(CHAIN, seats=2, max_attempts=2)
    play.end(ending="crash"), play.end()
    play.conclude(facts.Rejected(task="a", reason="a gate failed"))
    assert not play.state.parked
    play.land("free")
    play.new_lead("claim")
    (blocked,) = play.facts(facts.Blocked)
    assert (blocked.task, blocked.escalation, play.task().attempts) == ("a", "C4", 2)
    assert play.state.parked and why_waiting(play.state, play.task("after"), 0) == "needs a"
    play.post("retry", task="a")
    assert (play.running(), play.state.parked) == (["a"], None)


def test_respawn_loops_wait_longer_each_time():
    play = Play(max_attempts=4, retry_delay=2)
    for seconds in (2, 4, 8):
        play.end(ending="crash")
        play.wait(seconds - 0.5)
        assert not play.running()
        play.wait(0.5)
    play.end(ending="crash"), play.wait(1000)
    assert (len(play.used()), len(play.facts(facts.Blocked))) == (4, 1)


def test_a_block_parks_its_chain_at_no_charge_and_only_the_developers_answer_ends_it():
    play = Play(CHAIN, seats=2)
    play.say("a", "blocked C1 may I drop the table?")
    play.end()
    play.post("answer", task="a", text="the developer approves", sender=play.address("free"))
    play.land("free")
    told = list(current_events(play.state))
    assert [(each["event"], each.get("class")) for each in told] == [
        ("escalation", "C1"),
        ("parked", None),
    ]
    assert (told[0]["needs"], play.task().retries.failures) == ("may I drop the table?", 0)
    play.wait(60), play.new_lead("claim")
    assert [each["id"] for each in current_events(play.state)] == [each["id"] for each in told]
    play.post("answer", task="a", text="yes")
    assert play.running() == ["a"]


def test_a_question_with_no_class_goes_back_to_be_decided_and_recorded():
    play = Play()
    play.say("a", "Tabs?", kind="ask"), play.say("a", "blocked tabs or spaces?")
    assert ["decide yourself" in text for text in play.mail("a")] == [True, True]
    assert play.task().past.own_question == "tabs or spaces?"
    play.say("a", "decided: tabs")
    assert "lacks its options and choice and reason and undo" in play.mail("a")[-1]
    decision = "decided: options: tabs, spaces; choice: tabs; reason: the rest has; undo: expand"
    play.say("a", decision)
    assert (play.task().past.decisions[-1], play.task().past.own_question) == (decision, None)
    assert (len(play.mail("a")), play.facts(facts.Blocked)) == (3, [])


def test_a_waiting_lead_looks_again_for_what_the_developer_must_give():
    play = Play()
    play.end()
    play.conclude(facts.Waiting(task="a", reason="a sign-off", for_developer=True))
    play.wait(2)
    assert len(play.commands(commands.Recheck)) == 1
    play.send(events.Finished("a", facts.Waiting(task="a")))
    assert len(play.commands(commands.Land)) == 2


def test_three_takeovers_without_progress_halt_the_run_until_it_is_run_again():
    play = Play()
    play.new_lead(), play.new_lead(), play.new_lead(asked=True)
    assert not play.state.escalations()
    play.new_lead()
    assert [each.escalation for each in play.state.escalations()] == ["C5"]
    assert play.task().lane.stop.reason == "pause"
    play.end(ending="stopped")
    assert play.commands(commands.Release) == [commands.Release("halted")]
    play.new_lead("claim")
    assert (play.running(), play.state.escalations()) == (["a"], [])


def test_publishing_is_tried_six_times_unless_another_try_would_change_nothing():
    for escalation, tries in ((None, 6), ("C2", 1)):
        play = Play(publishes=True)
        play.land()
        while play.memory.publishing:
            play.send(events.Noted(facts.Unpublished(reason="away", escalation=escalation)))
        assert len(play.commands(commands.Publish)) == tries
        assert play.state.plan_escalation.escalation == (escalation or "C5")
        assert "is not delivered" in play.state.parked.reason
        play.post("retry", task=facts.FINISH)
        assert play.memory.publishing


def test_an_overload_backs_off_and_like_a_full_context_costs_no_attempt():
    play = Play(max_attempts=1, retry_delay=2)
    for seconds in (2, 4):
        play.end(ending="overload")
        play.wait(seconds - 0.5)
        assert not play.running()
        play.wait(0.5)
    play.end(ending="context_full")
    assert (play.running(), play.task().attempts, play.task().retries.failures) == (["a"], 4, 0)
