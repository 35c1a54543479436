"""When a lane hands off, and who goes on."""

from orchestrator.core import commands, facts
from tests.core.play import Play


def test_a_successor_prefers_another_vendor_and_has_its_lease_before_the_spent_one_ends():
    play = Play(pool=["one@w1", "one@w2", "two@w3"], max_attempts=1)
    play.cap("w1", 0)
    play.end(ending="stopped")
    author, successor = play.facts(facts.Launch)
    assert (author.account, successor.account) == ("one@w1", "two@w3")
    steps = [(type(c), c.launch.number) for c in play.commands(commands.Prepare | commands.Retire)]
    assert steps[1:] == [(commands.Prepare, successor.number), (commands.Retire, author.number)]


def test_context_use_hands_off_on_the_same_account():
    play = Play(pool=["pi@w1", "pi@w2"], max_attempts=1, context_limit=30)
    play.signal("a", context_pct=29)
    assert not play.task().lane.stop
    play.signal("a", context_pct=30)
    play.end(ending="crash")
    assert (play.facts(facts.End)[0].reason, play.used()) == ("context_pressure", ["pi@w1"] * 2)


def test_endless_handoffs_that_change_nothing_are_escalated():
    play = Play()
    for _ in range(7):
        play.say("a", "handoff notes.json (context_pressure)")
        play.end()
        play.wait(60)
    assert "keep handing off" in play.task().escalation.needs and not play.running()
