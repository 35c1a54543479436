"""What a lead in a pane shows of its term, and when it succeeds an agent that leads."""

import threading

import pytest

from orchestrator.core.facts import Blocked
from orchestrator.herdr import agent_lead, hint, panes, peers_lead
from orchestrator.herdr.own_pane import OwnPane
from orchestrator.herdr.peers.leadership import LeadRecord
from orchestrator.herdr.presence import HerdrPresence, PlanSummary
from orchestrator.herdr.terminal import HerdrTerminal
from orchestrator.model import wire
from orchestrator.model.attempts import Pane
from tests.herdr.fakes import Clock, FakePane
from tests.herdr.swarm import PLAN
from tests.support.herdr import BACKENDS, OLD_STANDIN
from tests.support.peers_standin import PeersStandIn
from tests.support.swarm import task
from tests.support.terminal_agent import SCREENS
from tests.workspace.planned import Planned


@pytest.fixture
def planned(tmp_path, monkeypatch):
    return Planned(tmp_path.resolve()).enter(monkeypatch)


def own_pane():
    return OwnPane(FakePane(), Pane(FakePane.id, FakePane.terminal))


@pytest.mark.parametrize("unstarted_server", [*BACKENDS, OLD_STANDIN], indirect=True)
def test_the_hint_is_only_for_herdr_peers_and_for_an_old_server(herdr_server, tmp_path):
    env, omp = herdr_server.env | {"PATH": str(tmp_path)}, {"HERDR_AGENT": "omp"}
    assert hint.variables(env) == (omp if herdr_server.is_old else {})
    assert hint.variables(env | {"HERDR_PEERS_BRIEFER": "bb:w1:p1"}) == omp
    assert hint.variables(PeersStandIn(tmp_path / "peers").env(env)) == omp


def test_without_the_hint_the_lead_reports_its_state_under_its_own_name(herdr_server):
    own = OwnPane(herdr_server.client, panes.own_pane(herdr_server.client, herdr_server.env))
    for state, status in (
        ("standing by", "idle"),
        ("leading", "working"),
        ("needs you", "blocked"),
    ):
        assert not own.shows(state, "1/2")
        own.show(state, "1/2")
        info = herdr_server.info(herdr_server.pane)
        assert (info["agent"], info["agent_status"]) == ("swarmlead", status)
        assert own.shows(state, "1/2")
    own.withdraw()
    assert "agent" not in herdr_server.info(herdr_server.pane)


def test_notifications_that_come_together_are_all_shown(planned, herdr_server):
    shown = herdr_server.show_notifications()
    planned.write([task("a"), task("b")])
    planned.open()
    for name in ("T-a", "T-b"):
        planned.plan.records.write(Blocked(task=name, escalation="C3", needs="which colour"))
    state = planned.plan.state()

    HerdrPresence(herdr_server.client, None, planned.plan, planned.fence, state, True).release(
        "parked", ()
    )

    assert sorted(each["body"][:3] for each in shown[:2]) == ["T-a", "T-b"]
    assert [each["title"] for each in shown[2:]] == ["demo cannot go on without you or a reset"]


@pytest.mark.parametrize("is_on", [False, True])
def test_the_desktop_is_left_out_only_if_herdr_shows_notifications(planned, herdr_server, is_on):
    if is_on:
        herdr_server.show_notifications()
    planned.begin()
    state = planned.plan.state()
    lead = HerdrPresence(herdr_server.client, None, planned.plan, planned.fence, state, True)
    lead.release("done", ())
    assert lead.notifies() == is_on


def test_an_update_of_the_peers_record_does_not_outlast_the_release(planned, monkeypatch):
    calls, claiming, released = [], threading.Event(), threading.Event()

    class SlowRecord:
        present = True

        def show(self):
            return None

        def sync(self, *_):
            claiming.set()
            # Only a release that does not wait for this update can end the wait early.
            released.wait(0.3)
            calls.append("claim")
            return LeadRecord(PLAN, own.address, 1)

        def release(self, _):
            calls.append("release")
            released.set()

    planned.begin()
    monkeypatch.setattr(peers_lead, "peers_record", lambda *_: SlowRecord())
    monkeypatch.setattr(HerdrPresence, "_keep_deputy", lambda _: None)
    own, state = own_pane(), planned.plan.state()
    lead = HerdrPresence(own.herdr, own, planned.plan, planned.fence, state, False)
    summary = PlanSummary.of(state)
    update = threading.Thread(target=lead._update_unless_released, args=[summary, None])
    update.start()
    claiming.wait()

    lead.release("done", ())

    update.join()
    lead._update_unless_released(summary._replace(lanes=("local:w1:p3",)), None)
    assert calls == ["claim", "release"]


@pytest.mark.parametrize("fate", ["gone", "usage limit", "two asks"])
def test_a_successor_by_peers_takes_over_from_an_agent(planned, monkeypatch, fate):
    peers, clock, own = PeersStandIn(planned.root / "peers"), Clock(), own_pane()
    planned.begin(lead={"patience": 600})
    for name, value in peers.env(planned.env).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(agent_lead, "AwakeClock", lambda _: clock)
    monkeypatch.setattr(panes, "_TYPING_PAUSE", 0.05)
    peers.set_record(PLAN, wire.address_of("w1:p1"), succession=[own.address])
    terminal = HerdrTerminal(planned.plan.records, own, no_wait=False, follows_agent=True)

    def bid_after(seconds):
        clock.time += seconds
        return terminal.bid_after_agent(planned.plan.records.lead_status())

    assert bid_after(0) is None
    agent = own.herdr
    if fate == "gone":
        agent.agent = None
    elif fate == "usage limit":
        agent.screen = SCREENS["usage_limit"]
    else:
        assert bid_after(600) is bid_after(600) is None
    assert fate in bid_after(600).reason
    assert len(agent.messages) == (2 if fate == "two asks" else 0)
