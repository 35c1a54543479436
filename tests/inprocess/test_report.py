"""`report`, as Markdown and as a page. tests/browser has what only a browser can show."""

from itertools import pairwise

import pytest

from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.views.report.timeline import spans
from orchestrator.views.report.timeline.axis import Axis
from orchestrator.views.report.timeline.spans import Course
from tests.simulation.history import History
from tests.support.existing_plans import adopt
from tests.support.reports import reports, section

HOUR = 3600


def test_what_others_ran_or_signed_off_is_not_shown_as_the_leads_proof(project):
    ledger = adopt(project, criteria={"AC-b": {"accepted_evidence": ["asserted"]}})
    project.commit({"a.txt": "By hand.\n"})
    ledger.start("T-a")
    ledger.gate("T-a", "AC-a")
    ledger.start("T-b")
    ledger.signoff("AC-b", evidence_path="README.md", authority="Ann")
    project.cli("run")
    report, shown = reports(project)
    assert section(report, "Not verified").splitlines() == [
        "- Done outside swarmlead, and not landed by it: T-a, T-b.",
        "- T-b: `AC-b` rests on the word of `Ann`.",
    ]
    assert "test -f a.txt: passed, as recorded by" in shown
    assert "test -f b.txt: vouched for, and not run, as recorded by Ann" in shown


@pytest.mark.parametrize("seed", range(3))
def test_the_timeline_of_a_simulated_night_has_every_lane_epoch_and_landing(seed):
    night = History(seed)
    night.run()
    journal = night.world.journal
    for history in (journal[: len(journal) // 2], journal):
        course = Course(State(night.world.rules, history), history, None)
        landed = [span for span in course.landings if span.kind == "passed"]
        drawn = {facts.Launch: course.lanes, facts.Lead: course.epochs, facts.Landed: landed}
        for kind, found in drawn.items():
            assert len(found) == sum(isinstance(fact, kind) for fact in history)
        for span in (*course.lanes, *course.epochs, *course.parked, *course.landings):
            assert course.start <= span.start <= span.end <= course.until
        axis = course.axis()
        places = [axis.place(moment) for moment in sorted(fact.at for fact in history)]
        assert places == sorted(places) and places[0] == 0 and places[-1] < 100.001


def test_a_long_wait_is_folded_and_a_short_one_is_not():
    axis = Axis(0, 8 * HOUR, [(0, 900), (960, 1800), (7.5 * HOUR, 8 * HOUR)])
    (fold,) = (each for each in axis.stretches if each.folded)
    assert 1800 <= fold.start < 1900 and fold.end <= 7.5 * HOUR
    assert axis.place(1800) > 45 and axis.place(7.5 * HOUR) < 55
    places = [tick.place for tick in axis.ticks(zoom=1)]
    assert len(places) > 4 and all(right - left > 6 for left, right in pairwise(places))


def test_a_lead_that_vanished_is_not_drawn_through_the_night():
    lead = facts.Lead(how="claim", address="lead", pid=1, started="")
    history = [
        lead,
        facts.Warned(text="its last word", at=60),
        facts.Capped(profile="w1", percent=5, letter="by a command", at=HOUR),
        lead.model_copy(update={"at": 8 * HOUR}),
    ]
    drawn = [(each.start, each.end) for each in spans.epochs(history, 9 * HOUR, led=True)]
    assert drawn == [(0, 60), (8 * HOUR, 9 * HOUR)]


def test_headroom_is_unknown_after_a_reset_and_a_cap_lasts_until_it_is_lifted():
    history = [
        facts.Capacity(account="claude@w1", verdict="ok", headroom=80, resets_at=500, at=0),
        facts.Capacity(account="claude@w2", verdict="ok", headroom=99, at=50),
        facts.Capacity(account="claude@w1", verdict="low", headroom=20, resets_at=500, at=100),
        facts.Capped(profile="w1", prefix="claude", percent=5, at=600),
        facts.Capped(profile="w1", prefix="codex", percent=7, at=600),
        facts.Capacity(account="claude@w1", verdict="critical", headroom=20, resets_at=500, at=600),
        facts.Capped(profile="w1", at=700),
    ]
    assert list(spans.levels(history, "claude@w1", 700)) == [
        (0, 100, "ok", 80),
        (100, 500, "low", 20),
        (500, 600, "unknown", None),
        (600, 700, "critical", None),
    ]
    assert list(spans.caps(history, "claude@w1", 900)) == [(600, 700, 5)]
