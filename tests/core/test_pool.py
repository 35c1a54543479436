"""When the core asks about capacity, and which account a lane or the lead gets."""

import pytest

from capacity import Reading
from orchestrator.core import events, facts, pool
from orchestrator.core.commands import HandOver, Probe
from orchestrator.core.rules import TaskRule, account_named
from tests.core.play import IN_AN_HOUR, Play

TWO, VENDORS = ("pi@w1", "pi@w2"), {"claude@w1": 90, "pi@w1": 50}
CHAIN = ["a", TaskRule("b", ("a",))]


def with_readings(tasks, readings, **rules):
    return Play(tasks, list(readings), readings, **rules)


def test_twenty_tasks_ask_once_each_and_not_while_nothing_happens():
    play = with_readings([f"t{number}" for number in range(20)], dict.fromkeys(TWO, 80))
    for _ in range(10):
        play.wait(200)
    assert len(play.commands(Probe)) == 2
    while play.running():
        play.land(play.running()[0])
    assert play.state.done and len(play.commands(Probe)) <= 20 + 2
    assert not any(probe.fresh for probe in play.commands(Probe))


def test_a_parked_swarm_asks_nothing_until_the_reset():
    play = with_readings("a", {"pi@w1": 3})
    play.wait(3599)
    assert (play.state.parked.until, len(play.commands(Probe))) == (IN_AN_HOUR, 1)
    assert play.given[-1].moment == IN_AN_HOUR
    play.readings["pi@w1"] = 100
    play.wait(1)
    (launch,) = play.facts(facts.Launch)
    assert play.facts(facts.Capacity)[-1] in play.journal[: play.journal.index(launch)]
    assert play.facts(facts.Capacity)[-1].headroom == 100


@pytest.mark.parametrize(("headroom", "used"), [(None, []), (100, ["pi@w1"])])
def test_a_new_lead_asks_about_a_spent_account_and_a_failed_probe_gives_no_room(headroom, used):
    play = with_readings("a", {"pi@w1": 3})
    play.readings["pi@w1"] = headroom
    play.new_lead("claim")
    assert (len(play.commands(Probe)), play.used()) == (2, used)


def test_capacity_is_checked_before_each_task():
    play = with_readings(CHAIN, {"pi@w1": 90, "pi@w2": 50})
    play.readings["pi@w1"] = 4
    play.land()
    assert play.used() == ["pi@w1", "pi@w2"]


def test_capacity_is_checked_before_a_handoff_is_accepted():
    play = with_readings("a", {"pi@w1": 90, "pi@w2": 80, "pi@w3": 40})
    play.readings["pi@w2"] = 2
    play.say("a", "handoff notes.json (capacity_low)")
    play.end()
    assert play.used() == ["pi@w1", "pi@w3"]


def test_a_limit_warning_without_a_figure_gets_a_live_reading():
    play = with_readings("a", VENDORS)
    play.readings["claude@w1"] = 6
    play.signal("a", limit_warning=True)
    assert play.commands(Probe)[-1] == Probe(account_named("claude@w1"), fresh=True)
    assert play.task().lane.stop.reason == "capacity_critical"


def test_aks_cached_figure_does_not_undo_what_the_agent_revealed():
    play = with_readings(CHAIN, VENDORS)
    play.signal("a", headroom=5, resets_at=IN_AN_HOUR)
    play.end(ending="stopped")
    play.send(events.Probed(account_named("claude@w1"), Reading(90, IN_AN_HOUR)))
    play.land()
    assert play.used() == ["claude@w1", "pi@w1", "pi@w1"]


def test_the_leads_own_account_gets_no_lane():
    play = with_readings("ab", {"pi@mine": 100, "pi@w1": 40}, lead="pi@mine")
    play.land()
    assert play.used() == ["pi@w1"] * 2


def test_a_lead_names_a_successor_when_its_account_is_low_and_hands_over_when_it_is_critical():
    play = Play(lead="pi@mine")
    play.send(events.SuccessionChanged((events.WaitingLead("deputy"),)))
    play.cap("mine", 20)
    assert (play.state.successor, play.commands(HandOver)) == ("deputy", [])
    play.cap("mine", 5)
    assert play.commands(HandOver) == [HandOver("deputy", "pi@mine is critical")]


def test_a_lane_avoids_an_account_that_is_capped_to_critical():
    play = Play(CHAIN, TWO)
    play.end()
    play.cap("w1", 5), play.cap("w2", 20)
    play.land()
    assert play.used()[-1] == "pi@w2"


def test_a_low_lane_is_told_to_prepare_and_a_cap_raises_nothing():
    play = Play()
    play.cap("w1", 90)
    assert pool.standing(play.state, account_named("pi@w1"), play.now).verdict == "unknown"
    play.cap("w1", 25), play.wait(1)
    (told,) = play.mail("a")
    assert "low on capacity" in told and not play.task().lane.stop


def test_after_a_hard_limit_no_other_account_of_that_vendor_is_tried():
    play = Play(pool=TWO)
    play.end(ending="usage_limit", resets_at=IN_AN_HOUR)
    play.wait(3599)
    assert not play.running() and play.state.parked.until == IN_AN_HOUR
    play.wait(1)
    assert (play.running(), play.task().retries.failures) == (["a"], 0)


def test_work_that_could_not_leave_its_host_goes_on_there_and_does_not_land():
    play = Play(pool=())
    for host, account in (("b", "pi@w2"), ("c", "pi@w1")):
        play.send(events.Noted(facts.Host(name=host, present=True, accounts={account: 1})))
    play.end(withheld="stranded")
    play.wait(1)
    assert [launch.host for launch in play.facts(facts.Launch)] == ["b", "b"]
    assert not play.memory.landings and not play.task().retries.failures
