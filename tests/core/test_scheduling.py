"""Which tasks run, and land, side by side."""

from orchestrator.core import commands, events, facts
from orchestrator.core.reasons import why_waiting
from orchestrator.core.rules import TaskRule, account_named
from tests.core.play import Play


def reason(play, name):
    return why_waiting(play.state, play.task(name), play.now)


def test_lanes_keep_within_max_lanes_and_seats():
    play = Play("abcdef", pool=[], max_lanes=3)
    play.amend({"lanes_per_account": {account_named("pi@w1"): 1, account_named("pi@w2"): 4}})
    assert sorted(play.used()) == ["pi@w1", "pi@w2", "pi@w2"]
    assert [launch.slot for launch in play.facts(facts.Launch)] == [1, 2, 3]


def test_tasks_that_may_not_be_delegated_share_the_executor_lane_until_each_has_landed():
    play = Play([TaskRule(name, delegable=False) for name in "ab"], seats=2)
    assert "executor lane" in reason(play, "b")
    play.end()
    assert not play.running()
    play.land()
    assert [launch.delegated for launch in play.facts(facts.Launch)] == [False, False]


def test_a_child_plan_has_one_executor():
    play = Play(["first", *(TaskRule(name, ("first",)) for name in "ab")], seats=2)
    play.post("go", go_ahead={"parent": "hub", "workspace": "w"})
    play.land("first")
    assert play.running() == ["a"] and "executor lane" in reason(play, "b")


def test_tasks_with_a_lock_stay_apart_until_they_have_landed():
    play = Play([*(TaskRule(name, locks=frozenset(["db"])) for name in "ab"), "free"], seats=3)
    assert play.running() == ["a", "free"]
    assert reason(play, "b") == "waits for the lock db, which a has"
    play.end()
    assert play.running() == ["free"]
    play.land()
    assert play.running() == ["b", "free"]


def test_max_gates_of_one_keeps_landings_apart():
    play = Play("ab", seats=2, max_gates=1)
    play.end("a"), play.end("b")
    assert list(play.memory.landings) == ["a"]
    play.land("a")
    assert list(play.memory.landings) == ["b"]


def test_a_stuck_child_parks_only_its_chain_and_its_task_never_gets_a_lane():
    lib = TaskRule("lib", has_child=True, laneless=True, gates_first=True)
    play = Play([lib, TaskRule("after", ("lib",)), "free"], max_attempts=2)
    play.send(events.Noted(facts.Waiting(task="lib", reason="it is parked", for_developer=True)))
    play.land("free")
    assert play.state.parked.reason == "lib: it is parked"
    pin = facts.Pin(version="v1", commit="c", repo="r")
    play.send(events.Finished("lib", facts.ChildDone(task="lib", pin=pin)))
    for _ in range(2):
        play.conclude(facts.Rejected(task="lib", reason="its gate failed"))
    assert "failed 2 times" in reason(play, "lib") and len(play.used()) == 1
    assert len(play.commands(commands.Follow)) == 1
