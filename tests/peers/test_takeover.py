from dataclasses import replace

import pytest

from orchestrator.herdr.peers.leadership import LeadRecord, lead_notice
from orchestrator.herdr.peers.takeover import TakeoverWatch
from orchestrator.model import wire

AGENT, ME, OTHER, LANE = (f"local:w1:p{n}" for n in range(1, 5))
RECORD = LeadRecord("P", AGENT, 1, (ME, OTHER), (LANE,))
PATIENCE, TIMEOUT = 100, 10
CAUSES = {
    "handed over": "handover",
    "is gone": "gone",
    "usage limit": "usage_limit",
    "two asks": "silent",
}


class Scene:
    def __init__(self, record=RECORD, **env):
        self.looks, self.asks, self.deliverable = {}, [], True
        self.watch = TakeoverWatch(
            "P",
            ME,
            env,
            look=lambda address: self.looks.get(address, "idle"),
            deliver=self.deliver,
            patience=PATIENCE,
            timeout=TIMEOUT,
        )
        self.watch.observe(record)

    def deliver(self, address, message):
        if self.deliverable:
            assert address == AGENT
            self.asks.append(wire.classify(message, me=address, scope=None, env={}, seen=()))
        return self.deliverable

    def paste(self, text):
        self.watch.receive(wire.classify(text, me=ME, scope=None, env={}, seen=()))

    def announce(self, record, sender):
        """Whether the notice was adopted."""
        self.paste(lead_notice(record, sender, wire.new_id(), {}))
        return self.watch.record == record

    def steps(self, *moments):
        """The cause that the last moment gives; the others must give none."""
        *earlier, last = [self.watch.reason_to_lead(now) for now in moments]
        assert not any(earlier)
        return last and next(cause for words, cause in CAUSES.items() if words in last)


@pytest.mark.parametrize("grant", [None, "lanes"])
def test_notices_alone_bring_a_handover(grant):
    scene = Scene(None, HERDR_PEERS_BRIEFER=AGENT)
    assert scene.announce(replace(RECORD, appoint=grant), AGENT)
    assert scene.steps(0) is None
    handed = LeadRecord("P", ME, 2, (OTHER,), (LANE,), appoint=grant)
    assert scene.announce(handed, AGENT)
    assert scene.steps(1) == "handover"


@pytest.mark.parametrize(("known", "sender", "epoch"), [(None, AGENT, 2), (RECORD, LANE, 2)])
def test_a_handover_that_breaks_the_rules_is_none(known, sender, epoch):
    scene = Scene(known)
    assert not scene.announce(LeadRecord("P", ME, epoch), sender)
    assert scene.steps(0) is None


def test_a_lead_on_another_machine_hands_over_to_the_name_it_has_for_us():
    scene = Scene(None, HERDR_PEERS_BRIEFER="bb22:w1:p1", HERDR_PEERS_SELF="aa11")
    scene.announce(LeadRecord("P", "aa11:w1:p2", 2), "bb22:w1:p1")
    assert scene.steps(0) == "handover"


def test_the_record_makes_up_for_lost_notices_but_never_goes_back():
    scene = Scene()
    for record in LeadRecord("P", ME, 7), RECORD, LeadRecord("Q", AGENT, 9), None:
        scene.watch.observe(record)
        assert scene.watch.reason_to_lead(0) == "the lead was handed over at epoch 7"


@pytest.mark.parametrize("look", ["gone", "usage_limit"])
def test_the_first_successor_takes_over_at_once(look):
    scene = Scene()
    scene.looks[AGENT] = look
    assert scene.steps(0) == look
    assert AGENT in scene.watch.reason_to_lead(0)


@pytest.mark.parametrize("look", ["working", "idle", "dialog", "unknown", "gone", "usage_limit"])
def test_an_earlier_successor_goes_first_unless_it_cannot(look):
    scene = Scene(replace(RECORD, succession=(OTHER, ME)))
    scene.looks = {AGENT: "gone", OTHER: look}
    assert scene.steps(0) == ("gone" if look in ("gone", "usage_limit") else None)


@pytest.mark.parametrize(
    "change", [{"succession": ()}, {"succession": (OTHER, ME)}, {"lead": None}]
)
def test_when_it_is_not_our_turn_we_neither_ask_nor_lead(change):
    scene = Scene(replace(RECORD, **change))
    assert scene.steps(0, 1000, 2000, 3000) is None
    assert scene.asks == []


def test_a_later_successor_cannot_pass_us_over():
    scene = Scene()
    scene.looks = {AGENT: "gone", ME: "gone"}
    assert not scene.announce(LeadRecord("P", OTHER, 2, (), (LANE,)), OTHER)


def test_two_asks_that_time_out():
    scene = Scene()
    for now, asks in (0, 0), (99, 0), (100, 1), (109, 1), (110, 2), (119, 2):
        assert (scene.steps(now), len(scene.asks)) == (None, asks)
    assert scene.steps(120) == "silent"
    assert [(ask.decision, ask.sender) for ask in scene.asks] == [("answer", ME)] * 2


@pytest.mark.parametrize("look", ["working", "dialog", "unknown"])
def test_only_idle_time_counts(look):
    scene = Scene()
    for start, asks in (0, 0), (10_000, 1), (20_000, 2):
        scene.looks[AGENT] = look
        assert scene.steps(start, start + 5000) is None
        scene.looks[AGENT] = "idle"
        assert scene.steps(start + 5001, start + 5010) is None
        assert len(scene.asks) == asks
        assert scene.steps(start + 5101) == ("silent" if asks == 2 else None)


@pytest.mark.parametrize(
    "sign",
    [
        lambda scene: scene.paste(wire.reply("Yes", scene.asks[0].id, AGENT, {})),
        lambda scene: scene.paste(wire.reply("Yes", scene.asks[1].id, "aa11:w1:p1", {})),
        lambda scene: scene.paste(wire.notice("Busy", AGENT, wire.new_id(), {})),
        lambda scene: scene.watch.observe(replace(RECORD, epoch=3)),
    ],
    ids=["late reply", "reply under an alias", "notice", "new epoch"],
)
def test_a_sign_of_life_starts_the_count_again(sign):
    scene = Scene()
    scene.steps(0, 100, 110)
    sign(scene)
    assert scene.steps(120, 219) is None
    assert len(scene.asks) == 2
    assert scene.steps(220, 230, 240) == "silent"


def test_other_traffic_is_no_sign_of_life():
    scene = Scene()
    scene.steps(0, 100, 110)
    scene.paste(wire.reply("Yes", wire.new_id(), LANE, {}))
    scene.paste(wire.notice("Done", LANE, wire.new_id(), {}))
    scene.watch.observe(RECORD)
    assert scene.steps(120) == "silent"


def test_an_ask_that_was_not_delivered_cannot_be_missed():
    scene = Scene()
    scene.deliverable = False
    assert scene.steps(0, 100, 200, 300) is None
    scene.deliverable = True
    assert scene.steps(400, 410, 420) == "silent"


@pytest.mark.parametrize("limit", [("DEPTH", "1"), ("FANOUT", "0"), ("SCOPE", "local:w2")])
def test_a_pane_that_may_not_ask_does_not(limit):
    scene = Scene(**{f"HERDR_PEERS_{limit[0]}": limit[1]})
    assert scene.steps(0, 100, 200, 300) is None
    assert scene.asks == []
