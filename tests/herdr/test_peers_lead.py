"""A term in herdr-peers: whom it tells, and when it holds back a push or a tag."""

import pytest

from orchestrator.core import events, facts
from orchestrator.core.commands import Publish
from orchestrator.core.memory import TermMemory
from orchestrator.core.state import State
from orchestrator.herdr import panes
from orchestrator.herdr.agent_lead import AgentLead
from orchestrator.herdr.client import Herdr
from orchestrator.herdr.own_pane import OwnPane
from orchestrator.herdr.peers.leadership import LeadRecord, lead_notice, parse_lead_notice
from orchestrator.herdr.peers_lead import PeersLead
from orchestrator.lead.term_services import TermServices
from orchestrator.model import wire
from tests.core.play import Play
from tests.herdr.fakes import FakePane
from tests.herdr.swarm import PLAN
from tests.support.peers_standin import PeersStandIn
from tests.workspace.planned import Planned

FAR = "bb:w1:p1"


class Term:
    def __init__(self, root, monkeypatch, server):
        self.planned, self.server = Planned(root).enter(monkeypatch), server
        self._monkeypatch, self.warnings = monkeypatch, []
        self.planned.begin()
        own = {name: value for name, value in server.env.items() if name.startswith("HERDR_")}
        for name, value in (own | {"HERDR_PEERS_SELF": "aa"}).items():
            monkeypatch.setenv(name, value)
        self.own = OwnPane(server.client, panes.own_pane(server.client, server.env))
        self.me = self.own.address
        self.install("2.1.0")

    def install(self, version):
        folder = self.planned.root / f"peers-{version}"
        self.peers = PeersStandIn(folder, own_pane_check=False, version=version)
        self._monkeypatch.setenv("PATH", self.peers.env()["PATH"])

    def lead(self, herdr=None, in_a_pane=True):
        own = self.own if in_a_pane else None
        return PeersLead(herdr or self.server.client, own, self.planned.fence, self.warnings.append)

    def pane_with(self, agent):
        pane = self.server.new_pane()
        report = {"pane_id": pane, "source": "test", "agent": agent, "state": "idle"}
        self.server.client.call("pane.report_agent", **report)
        return wire.address_of(pane)


@pytest.fixture
def term(tmp_path, monkeypatch, herdr_server):
    return Term(tmp_path.resolve(), monkeypatch, herdr_server)


def test_a_delivery_needs_the_word_of_the_plans_other_machines(term):
    lead = term.lead()
    term.peers.set_record(PLAN, term.me, 2, lanes=[FAR])

    def objection(**machine):
        term.peers.add_machine("bb", **machine)
        return lead.objection()

    assert objection(epoch=2) is None
    deposed, unsure = objection(epoch=3), objection(reachable=False)
    assert (deposed.escalation, unsure.escalation) == ("C5", None)
    assert "newer lead on bb" in deposed.reason and "bb could not be reached" in unsure.reason

    term.install("1.0.0")
    term.peers.set_record(PLAN, term.me, 2, lanes=[FAR])
    assert term.lead().objection() is None
    assert term.peers.calls("lead", "verify") == term.warnings == []


def test_only_another_agent_that_is_still_there_holds_a_delivery_back(term, tmp_path):
    lead, rival = term.lead(in_a_pane=False), term.pane_with("helper")

    def objection(address, lead=lead):
        term.peers.set_record(PLAN, address)
        return lead.objection()

    for address in (rival, FAR):
        held = objection(address)
        assert held.escalation == "C5" and f"has {address} as the lead" in held.reason
    for address in (None, "local:w9:p9", term.me, term.pane_with("swarmlead")):
        assert objection(address) is None
    with term.server.failing("pane.get"):
        assert objection(rival).escalation is None
    ended = Herdr(str(tmp_path / "gone"))
    assert objection(rival, term.lead(ended, in_a_pane=False)) is None

    term.peers.misbehave("crash", "broken")
    assert lead.objection() is None
    assert ["broken" in text for text in term.warnings] == [True]


def test_an_objection_comes_before_any_step_of_a_delivery():
    services, objection = object.__new__(TermServices), facts.Unpublished(reason="another leads")
    services.presence = type("Objecting", (), {"objection": lambda _: objection})()
    assert services.publish(Publish("0" * 40, None, False)) is objection


def test_a_deposed_agent_on_this_machine_is_told_once(term, monkeypatch):
    monkeypatch.setattr(panes, "_TYPING_PAUSE", 0.05)
    agent, address = FakePane(), term.pane_with("helper")
    term.peers.set_record(PLAN, address, succession=[term.me])
    lead = term.lead(agent)
    lead.sync((), [], "it let two asks time out")
    lead.sync(("local:w9:p9",), [], None)
    (told,) = agent.messages
    assert parse_lead_notice(told) == LeadRecord(PLAN, term.me, 2)
    assert term.peers.sent() == term.warnings == []


def test_an_ask_from_another_machine_gets_its_reply(term):
    id = wire.new_id()
    stamped = wire.reply("-v\nwill do", id, term.me, {})
    assert "bb does not answer" in term.lead().reply_elsewhere(FAR, stamped)
    term.peers.add_machine("bb")
    assert term.lead().reply_elsewhere(FAR, stamped) is None
    assert term.peers.sent() == [[FAR, stamped.replace("from=local", "from=aa")]]


def test_a_handover_from_another_machine_goes_on_with_its_record(term, monkeypatch):
    monkeypatch.setenv("HERDR_PEERS_BRIEFER", FAR)
    term.peers.add_machine("bb")
    follower = AgentLead(term.planned.fence.layout, term.own, 600)
    us, lane = term.me.replace("local", "aa"), "bb:w1:p2"
    for lead, epoch in ((FAR, 4), (us, 5)):
        record = LeadRecord(PLAN, lead, epoch, (), (lane,), appoint="lanes")
        text = lead_notice(record, FAR, wire.new_id(), {})
        follower.receive(wire.classify(text, me=term.me, scope=None, env={}, seen=()))
    assert "handed over" in follower.has_left(term.planned.plan.records.lead_status())

    term.lead().sync((), ["local:w9:p9"], None)

    ((reader, text),) = term.peers.sent()
    assert (reader, parse_lead_notice(text)) == (
        lane,
        LeadRecord(PLAN, us, 5, ("aa:w9:p9",), (lane,)),
    )


def test_a_lane_on_another_host_gets_no_address_of_this_one_to_answer():
    play = Play("ab", seats=2)
    journal, launch = play.journal, play.task("b").lane.launch
    journal[journal.index(launch)] = launch.model_copy(update={"host": "other"})
    journal.append(play.state.lead.model_copy(update={"how": "takeover", "epoch": 2}))
    play.state, play.memory = State(play.rules, journal), TermMemory()
    play.send(events.TermStarted(lead_notice="stamped"))
    told = {message.to: message.stamped for message in play.facts(facts.Message)}
    assert told == {("a",): "stamped", ("b",): None}
