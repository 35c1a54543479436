"""From windows to headroom, a verdict, a decision and a ranking."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capacity import (
    Account,
    Advice,
    Assessment,
    Candidate,
    CapacityError,
    Decision,
    Reading,
    Thresholds,
    Verdict,
    Window,
    assess,
    capacity_line,
    context_limit,
    decide,
    rank,
    soonest_reset,
)

NOW = 1_000_000.0
SOON, LATER = NOW + 3600, NOW + 86400


def hours(used, resets_at=SOON):
    return Window("5h", used, resets_at, 5 * 3600)


def week(used, resets_at=LATER):
    return Window("7d", used, resets_at, 7 * 86400)


def assessed(headroom, cap=None, resets_at=None):
    return assess(Reading(headroom, resets_at), cap=cap, thresholds=Thresholds(), now=NOW)


@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        ([hours(36), week(10)], Reading(64, SOON)),
        ([hours(36), week(65)], Reading(25, LATER)),
        ([week(40), hours(50)], Reading(50, SOON)),
        ([hours(33.333)], Reading(66.7, SOON)),
        ([hours(140)], Reading(0, SOON)),
        ([Window("7d", 65, None, None)], Reading(25)),
        ([Window("monthly", 65, None, 30 * 86400)], Reading(25)),
        ([hours(100, NOW), week(20)], Reading(70, LATER)),
        ([hours(None, NOW - 1)], Reading(100)),
        ([hours(100), week(95)], Reading(0, LATER)),
        ([hours(100), week(85)], Reading(0, LATER)),
        ([hours(100), week(70)], Reading(0, SOON)),
    ],
)
def test_headroom_is_the_least_free_window_and_resets_when_there_is_room(windows, expected):
    assert Reading.from_windows(windows, NOW) == expected


@pytest.mark.parametrize(
    "windows", [[], [hours(5), week(None)], [hours(float("nan"))], [hours(-1)]]
)
def test_windows_without_a_figure_give_no_headroom(windows):
    reading = Reading.from_windows(windows, NOW)
    assert reading.headroom is None
    assert reading.reason


@pytest.mark.parametrize(
    ("model", "headroom"),
    [(None, 80), ("sonnet", 80), ("o", 80), ("?", 80), ("Opus", 20), ("claude-opus-4-5", 20)],
)
def test_a_models_window_counts_only_for_that_model(model, headroom):
    windows = [hours(20), Window("7d-opus", 70, LATER, 7 * 86400)]
    assert Reading.from_windows(windows, NOW, model).headroom == headroom


@pytest.mark.parametrize("headroom", [-1, 101, float("nan")])
def test_an_impossible_headroom_is_refused(headroom):
    with pytest.raises(CapacityError, match="percentage"):
        Reading(headroom)


@pytest.mark.parametrize(
    ("headroom", "cap", "line"),
    [
        (64, None, "capacity=ok 64% @w"),
        (25.1, None, "capacity=ok 25% @w"),
        (25, None, "capacity=low 25% @w"),
        (10.1, None, "capacity=low 10% @w"),
        (10, None, "capacity=critical 10% @w"),
        (64, 8, "capacity=critical 8% @w"),
        (5, 90, "capacity=critical 5% @w"),
        (None, None, "capacity=unknown @w"),
        (None, 26, "capacity=unknown @w"),
        (None, 25, "capacity=low @w"),
        (None, 0, "capacity=critical @w"),
    ],
)
def test_verdicts(headroom, cap, line):
    assessment = assessed(headroom, cap)
    assert capacity_line(assessment, "@W") == line
    assert (assessment.capped, assessment.measured) == (cap is not None, headroom is not None)


@settings(derandomize=True, database=None, deadline=None)
@given(st.none() | st.floats(0, 100), st.integers(0, 100))
def test_a_cap_never_improves_an_assessment(headroom, cap):
    worst_first = [Verdict.CRITICAL, Verdict.LOW, Verdict.UNKNOWN, Verdict.OK]
    free, capped = assessed(headroom), assessed(headroom, cap)
    assert worst_first.index(capped.verdict) <= worst_first.index(free.verdict)
    assert (capped.headroom or 0) <= (free.headroom or 0)


def test_a_rate_limit_is_critical_until_its_reset_and_unknown_afterwards():
    reading = Reading(None, SOON, rate_limited=True)
    before = assess(reading, cap=None, thresholds=Thresholds(), now=NOW)
    after = assess(reading, cap=None, thresholds=Thresholds(), now=SOON)
    assert before == Assessment(Verdict.CRITICAL, None, False, SOON, False)
    assert after == Assessment(Verdict.UNKNOWN, None, False, None, False)
    assert assess(None, cap=None, thresholds=Thresholds(), now=NOW) == after


@pytest.mark.parametrize(
    ("headroom", "options", "decision", "reason"),
    [
        (64, {"context_pct": 59.9}, "continue", "capacity_ok"),
        (None, {}, "continue", "capacity_unknown"),
        (20, {}, "prepare", "capacity_low"),
        (5, {}, "handoff", "capacity_critical"),
        (5, {"context_pct": 60}, "handoff", "context_pressure"),
        (64, {"context_pct": 70, "context_limit": 80}, "continue", "capacity_ok"),
        (64, {"context_pct": 99, "pending_packet": True}, "handoff", "pending_packet"),
    ],
)
def test_decisions(headroom, options, decision, reason):
    assert decide(assessed(headroom), **options) == Advice(Decision(decision), reason)


@pytest.mark.parametrize(
    ("rule", "limit"),
    [
        ("after 2 tasks or at 45 %, never 90%", 45),
        ("at 72.5%", 72.5),
        ("when it is full", 60),
        ("at 0%", 60),
        ("at 1050%", 60),
        (None, 60),
    ],
)
def test_the_context_limit_comes_from_the_contract(rule, limit):
    assert context_limit({"scheduling": {"handoff": {"fresh_context": rule}}}) == limit
    assert context_limit({"scheduling": None}) == 60


def candidate(name, headroom, *, agent="claude", in_use=0, cap=None, resets_at=None):
    return Candidate(Account(agent, name), assessed(headroom, cap, resets_at), in_use)


def ranked(*candidates, **options):
    return [each.account.profile for each in rank(candidates, **options)]


def test_known_room_ranks_before_unknown_and_critical_is_dropped():
    assert ranked(
        candidate("capped", None, cap=20),
        candidate("unknown", None),
        candidate("spent", 3),
        candidate("low", 25),
        candidate("ok", 26, in_use=5),
    ) == ["ok", "low", "unknown", "capped"]


def test_lanes_spread_over_accounts_and_equals_keep_their_order():
    assert ranked(
        candidate("busy", None, in_use=1),
        candidate("z", None),
        candidate("a", None),
        candidate("shared", 90, in_use=1),
        candidate("equal", 45),
        candidate("best", 50),
    ) == ["best", "equal", "shared", "z", "a", "busy"]


def test_a_successor_prefers_another_vendor():
    pool = candidate("same", 90), candidate("other", None, agent="codex")
    assert ranked(*pool) == ["same", "other"]
    assert ranked(*pool, avoid_vendor="anthropic") == ["other", "same"]


def test_the_soonest_reset_is_one_that_makes_an_account_usable():
    healthy = candidate("healthy", 90, resets_at=NOW + 1)
    capped = candidate("capped", 90, cap=5, resets_at=NOW + 2)
    spent = candidate("late", 0, resets_at=LATER), candidate("soon", 0, resets_at=SOON)
    assert soonest_reset([healthy, capped, *spent]) == SOON
    assert soonest_reset([healthy, capped]) is None


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, capacity; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "subprocess", "psutil", "capacity.ak", "datetime"} & set(loaded)


@pytest.mark.parametrize(
    ("reading", "cap", "verdict"),
    [
        (Reading(60, verdict=Verdict.CRITICAL), None, "critical"),
        (Reading(20, verdict=Verdict.OK), None, "ok"),
        (Reading(None, verdict=Verdict.LOW), None, "low"),
        (Reading(None, verdict=Verdict.OK), None, "unknown"),
        (Reading(60, verdict=Verdict.CRITICAL), 20, "critical"),
        (Reading(30, thresholds=Thresholds(50, 30)), None, "critical"),
        (Reading(90, verdict=Verdict.OK, thresholds=Thresholds(50, 30)), 40, "low"),
        (Reading(5, resets_at=1, verdict=Verdict.CRITICAL), None, "unknown"),
    ],
)
def test_aks_verdict_and_thresholds_come_before_ours(reading, cap, verdict):
    assert assess(reading, cap=cap, thresholds=Thresholds(), now=2).verdict == verdict
