"""When an account's rate of use makes its lanes hand off, and when it has room for another."""

import pytest

from capacity import Reading, Thresholds
from orchestrator.core import facts, pool, reasons
from orchestrator.core.burn import Meter
from orchestrator.core.rules import TaskRule, account_named
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.model import Settings
from tests.core.play import START, Play

RESET = START + 5 * 3600
W1 = account_named("pi@w1")
CHAIN = ["a", TaskRule("b", ("a",))]


def burn(play, figures, every=60, resets_at=RESET):
    for headroom in figures:
        play.now += every
        play.signal("a", headroom=headroom, resets_at=resets_at)


def down(first, last, by=1):
    return range(first, last - 1, -by)


def stopped_at(play, figures, **pace):
    for headroom in figures:
        burn(play, [headroom], **pace)
        if play.task().lane.stop:
            assert play.task().lane.stop.reason == "capacity_critical"
            return headroom
    return None


@pytest.mark.parametrize(
    ("every", "by", "rules", "headroom"),
    [
        (600, 1, {}, 1),
        (60, 1, {}, 3),
        (20, 1, {}, 7),
        (20, 2, {}, 12),
        (60, 1, {"safe_point": 600}, 11),
        (60, 1, {"safe_point": 0}, 2),
        (60, 1, {"safe_point": 3600}, 26),
        (60, 1, {"safe_point": None}, 10),
        (20, 2, {"safe_point": None, "thresholds": Thresholds(25, 4)}, 4),
    ],
)
def test_a_lane_works_until_the_rest_only_covers_a_safe_point(every, by, rules, headroom):
    far = START + 86400
    assert stopped_at(Play(**rules), down(60, 0, by), every=every, resets_at=far) == headroom


@pytest.mark.parametrize(
    ("figures", "pace"),
    [
        (down(11, 0), {"every": 600}),
        (down(30, 0), {"every": 1}),
        (down(30, 0), {"resets_at": None}),
    ],
)
def test_with_no_rate_the_thresholds_decide(figures, pace):
    assert stopped_at(Play(), figures, **pace) == 10


def test_under_a_cap_the_thresholds_decide():
    play = Play()
    play.cap("w1", 80)
    assert stopped_at(play, down(30, 0)) == 10


@pytest.mark.parametrize(("variable", "seconds"), [("CAP", 120), ("LOW", None), ("CRITICAL", None)])
def test_a_threshold_that_is_set_is_the_rule_even_at_its_usual_value(variable, seconds):
    value = {"CAP": "@other=5", "LOW": "25", "CRITICAL": "10"}[variable]
    assert (
        StoredSettings(Settings(), {f"AGENTKIT_CAPACITY_{variable}": value}).safe_point() == seconds
    )


@pytest.mark.parametrize(("reset_after", "headroom"), [(30, None), (90, 3)])
def test_a_window_that_resets_before_it_runs_out_causes_no_handoff(reset_after, headroom):
    resets_at = START + 19 * 60 + reset_after
    assert stopped_at(Play(), down(20, 2), resets_at=resets_at) == headroom


def test_a_new_lead_knows_the_rate():
    play = Play()
    burn(play, down(20, 9))
    play.new_lead()
    assert stopped_at(play, down(8, 0)) == 3


def test_the_lead_does_not_wait_for_a_reading_that_would_come_too_late():
    play = Play()
    burn(play, [26, 21, 16, 11, 6], every=300)
    assert not play.task().lane.stop
    assert play.given[-1].moment == pytest.approx(play.now + 181)
    play.wait(181)
    assert play.task().lane.stop.reason == "capacity_critical"
    play.end(ending="stopped")
    assert play.state.parked.until == RESET


def test_a_lane_that_waits_for_its_tests_is_not_taken_to_burn():
    play = Play()
    burn(play, down(20, 8))
    play.wait(1500)
    assert not play.task().lane.stop


@pytest.mark.parametrize(("headroom", "running"), [(9, ["b"]), (6, ["b"]), (5, [])])
def test_a_new_lane_needs_room_to_read_in_and_to_stop(headroom, running):
    play = Play(CHAIN)
    burn(play, down(20, headroom))
    play.land()
    assert play.running() == running
    assert pool.standing(play.state, W1, play.now).verdict == ("low" if running else "critical")
    play.wait(60)
    assert not play.facts(facts.Stop)


def test_lanes_that_share_an_account_share_its_rate():
    play = Play("ab", seats=2)
    assert stopped_at(play, down(30, 0), every=30) == 5
    assert play.task("b").lane.stop


def test_an_account_may_have_room_for_its_lane_and_not_for_a_second():
    play = Play("abc", seats=2)
    burn(play, down(30, 8), every=30)
    play.land("b")
    assert play.running() == ["a"]
    assert "too little left for another" in reasons.why_waiting(
        play.state, play.task("c"), play.now
    )
    assert stopped_at(play, down(7, 0)) == 3


def test_a_limit_that_comes_before_the_safe_point_still_bars_the_vendor():
    play = Play(pool=["pi@w1", "pi@w2"])
    stopped_at(play, down(20, 0))
    play.end(ending="usage_limit", resets_at=RESET)
    assert not play.running() and play.state.parked.until == RESET


def working():
    """One lane has used a percent a minute, down to 45 at 300 s."""
    meter = Meter().with_lanes(1, 0)
    for minute in range(6):
        meter = meter.with_reading(Reading(50 - minute, RESET), 60 * minute)
    return meter


@pytest.mark.parametrize(
    ("reading", "per_minute"),
    [
        (Reading(44, RESET + 2), 1),
        (Reading(46, RESET), 1),
        (Reading(None), 1),
        (Reading(40, RESET), 2),
        (Reading(90, RESET), None),
        (Reading(44, RESET + 86400), None),
    ],
)
def test_what_a_reading_does_to_the_rate(reading, per_minute):
    rate = working().with_reading(reading, 360).rate
    assert (rate and rate * 60) == pytest.approx(per_minute)


def test_idle_time_and_what_others_used_in_it_change_no_rate():
    idle = working().with_lanes(-1, 310)
    assert idle.with_reading(Reading(20, RESET), 4000).rate == working().rate
