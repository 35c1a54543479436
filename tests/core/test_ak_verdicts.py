"""How the verdicts, thresholds and picks of `ak` bear on the pool."""

import pytest

from capacity import Reading, Thresholds, Verdict
from orchestrator.core import events, facts, pool
from orchestrator.core.events import Pick
from orchestrator.core.rules import TaskRule, account_named
from tests.core.play import START, Play

W1, RESET = account_named("pi@w1"), START + 5 * 3600
CHAIN = ["a", TaskRule("b", ("a",))]


def probed(headroom, verdict, thresholds=(25, 10), capped=False):
    judged = {"verdict": Verdict(verdict), "thresholds": Thresholds(*thresholds), "capped": capped}
    return events.Probed(W1, Reading(headroom, headroom and RESET, **judged))


def verdict(play):
    return pool.standing(play.state, W1, play.now).verdict


@pytest.mark.parametrize(
    ("thresholds", "every", "by", "stopped_at"),
    [((25, 10), 60, 1, 10), ((25, 10), 20, 2, 12), ((35, 30), 60, 1, 30), ((25, 4), 20, 2, 4)],
)
def test_a_rate_may_only_bring_a_handoff_forward(thresholds, every, by, stopped_at):
    play = Play(readings={"pi@w1": None})
    play.send(probed(50, "ok", thresholds))
    for headroom in range(48, 0, -by):
        play.now += every
        play.memory.probed_at[W1] = play.now
        play.signal("a", headroom=headroom, resets_at=RESET)
        if play.task().lane.stop:
            break
    assert headroom == stopped_at


def test_the_thresholds_count_even_if_an_agents_figure_outweighs_aks_and_reach_the_next_lead():
    play = Play(readings={"pi@w1": None})
    play.signal("a", headroom=35, resets_at=RESET)
    play.send(probed(80, "ok", (40, 20)))
    play.new_lead()
    last = play.facts(facts.Capacity)[-1]
    assert (verdict(play), last.headroom, facts.Fact.parse(last.statement())) == ("low", 35, last)


@pytest.mark.parametrize("headroom", [20, None])
def test_an_agents_figure_cannot_lift_a_cap_in_aks_env_file(headroom):
    play = Play(readings={"pi@w1": None})
    play.signal("a", headroom=90, resets_at=RESET)
    play.send(probed(headroom, "low", capped=True))
    play.signal("a", headroom=89)
    assert verdict(play) == "low"
    play.signal("a", headroom=5)
    assert verdict(play) == "critical"


@pytest.mark.parametrize(
    ("first", "figures", "pick", "chosen"),
    [
        ("pi@w1", (90, 60), Pick(True, 1), "pi@w2"),
        ("pi@w1", (90, 40), Pick(True, 1), "pi@w1"),
        ("pi@w1", (None, None), Pick(False, 0), "pi@w2"),
        ("codex@w1", (90, None), Pick(False, 1), "pi@w2"),
        ("pi@w1", (None, 5), Pick(False, 0), "pi@w1"),
    ],
    ids=["shared", "still the most room", "not eligible", "leased", "expired, but the only one"],
)
def test_aks_pick_orders_the_accounts(first, figures, pick, chosen):
    play = Play(CHAIN, (first, "pi@w2"))
    play.end()
    for name, headroom, each in zip((first, "pi@w2"), figures, (pick, Pick()), strict=True):
        play.send(events.Probed(account_named(name), Reading(headroom), each))
    play.land()
    assert play.used()[1] == chosen
