import json
import subprocess

import pytest

from orchestrator.herdr.peers.leadership import LeadRecord, parse_lead_notice
from orchestrator.herdr.peers.program import PeersError
from orchestrator.herdr.peers.record import PeersRecord
from orchestrator.model import wire

A, B, C = (f"local:w8:p{n}" for n in range(1, 4))
FAR, OTHER_FAR = "bb:w1:p1", "cc:w2:p1"
SHOWN = {
    "schema": "herdr-peers/lead-v1",
    "plan": "P",
    "lead": A,
    "epoch": 2,
    "succession": [B],
    "lanes": [],
    "updated_at": "2026-01-02T03:04:05Z",
}


@pytest.fixture
def me(herdr_server):
    return f"local:{herdr_server.pane}"


@pytest.fixture
def record(herdr_server, peers, tmp_path):
    return PeersRecord("P", peers.env(herdr_server.env, HERDR_PEERS_SELF="aa"), cwd=tmp_path)


def changes(peers):
    return [call[1] for call in peers.calls("lead") if call[1] != "show"]


def heard(peers):
    """Each lead notice that herdr-peers has sent, as its reader and the record in it."""
    return [(address, parse_lead_notice(text)) for address, text in peers.sent()]


def test_without_herdr_peers(tmp_path):
    record = PeersRecord("P", {"PATH": str(tmp_path)})
    assert not record.present
    with pytest.raises(PeersError, match="not on PATH"):
        record.show()


def test_no_record(peers):
    record = PeersRecord("P", peers.env())
    assert record.present
    assert record.show() is None


@pytest.mark.parametrize("indent", [None, 2])
def test_warnings_and_newer_fields_are_passed_over(peers, indent):
    newer = SHOWN | {"schema": "herdr-peers/lead-v2", "appoint": "lanes", "repo_root": "/r"}
    peers.misbehave("print", f"{{note}}\nwarning\n{json.dumps(newer, indent=indent)}\nbye")
    shown = PeersRecord("P", peers.env()).show()
    assert (shown, shown.repo_root, shown.appoint) == (LeadRecord("P", A, 2, (B,)), "/r", "lanes")


@pytest.mark.parametrize(
    ("how", "text", "complaint"),
    [
        ("print", "<html>", "not JSON"),
        ("print", '{"a":' * 5000, "not JSON"),
        ("print", "{}", "lacks epoch"),
        ("print", json.dumps(SHOWN | {"epoch": "2"}), "its epoch"),
        ("print", json.dumps(SHOWN | {"plan": "Q"}), "record of Q"),
        ("crash", "Traceback\nno hunter2-x \x1b", r"exited with 1: no <redacted> <U\+001B>$"),
        ("flood", "", "printed more than"),
        ("hang", "", "did not finish within 0.2 s"),
    ],
    ids=lambda value: value[:12],
)
def test_a_broken_herdr_peers_gives_one_clear_error(peers, how, text, complaint):
    peers.misbehave(how, text)
    env = peers.env(SOME_TOKEN="hunter2-x")
    with pytest.raises(PeersError, match=complaint):
        PeersRecord("P", env, timeout=0.2 if how == "hang" else 60).show()


def test_what_cannot_be_run_is_a_clear_error(peers, tmp_path):
    with pytest.raises(PeersError, match="cannot be started"):
        PeersRecord("P", peers.env(), cwd=tmp_path / "missing").show()
    with pytest.raises(PeersError, match="this Herdr server"):
        PeersRecord("P", peers.env()).release("aa11:w1:p1")
    with pytest.raises(PeersError, match="not an address"):
        PeersRecord("P", peers.env()).handover(A, "--help")
    assert changes(peers) == []


def test_sync_claims_and_then_refreshes(record, peers, me):
    lane = "local:w7:p1"
    assert record.sync(me, [], []) == LeadRecord("P", me, 1)
    wanted = LeadRecord("P", me, 1, (B, C), (lane, A))
    assert record.sync(me, [lane, A], [B, C]) == wanted
    assert record.sync(me, [A, me, lane, A], [me, B, C]) == wanted
    assert changes(peers) == ["claim", "claim"]

    assert record.sync(me, [], [C, B]) == LeadRecord("P", me, 1, (C, B))
    record.release(me)
    assert record.show() == LeadRecord("P", None, 2, (C, B))
    assert record.sync(me, [], [C, B]) == LeadRecord("P", me, 3, (C, B))


def test_sync_settles_with_more_lanes_than_a_record_holds(record, peers, me):
    lanes = [f"local:w8:p{n}" for n in range(40)]
    assert record.sync(me, lanes, []).lanes == record.sync(me, lanes, []).lanes == (*lanes[:32],)
    assert changes(peers) == ["claim"]


@pytest.mark.parametrize(
    ("succession", "expected"), [((C,), ["takeover"]), ((), ["takeover", "claim"])]
)
def test_sync_takes_over_from_a_lead_that_is_gone(record, peers, me, succession, expected):
    peers.set_record("P", A, 4, succession=[B, me, C], lanes=[me])
    assert record.sync(me, [], succession) == LeadRecord("P", me, 5, succession)
    assert changes(peers) == expected


def test_a_lead_that_is_there_is_deposed_only_with_a_reason(record, peers, me, listener):
    lead = listener()
    peers.set_record("P", lead.address, succession=[me])
    with pytest.raises(PeersError, match="takeover` exited with 4"):
        record.sync(me, [], [])
    assert record.sync(me, [], [], "-- it froze\0").epoch == 2


def test_an_earlier_successor_is_not_passed_over(record, peers, me, listener):
    earlier = listener().address
    peers.set_record("P", A, succession=[earlier, me])
    with pytest.raises(PeersError, match=earlier):
        record.sync(me, [], [], "it died")
    assert record.show().lead == A


def test_a_record_that_does_not_list_us_is_left_alone(peers):
    peers.set_record("P", A, succession=[B], repo_root="/elsewhere")
    with pytest.raises(PeersError, match=f"/elsewhere.*`herdr-peers lead handover {C} --plan P`"):
        PeersRecord("P", peers.env()).sync(C, [], [], "it died")
    assert changes(peers) == []


def test_a_claim_belongs_to_its_repository(record, herdr_server, peers, me, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "one"], check=True)
    first = PeersRecord("P", peers.env(herdr_server.env), cwd=tmp_path / "one")
    assert first.sync(me, [], []).repo_root == str((tmp_path / "one").resolve())
    with pytest.raises(PeersError, match="another repository"):
        record.sync(me, [A], [])


def test_a_moved_pane_claims_under_its_new_address(record, herdr_server):
    moved = f"local:{herdr_server.move(herdr_server.pane)}"
    assert record.sync(moved, [], []).lead == moved


def test_a_handover_that_did_not_reach_another_machine_is_an_error_but_stands(record, me):
    record.sync(me, [], [])
    with pytest.raises(PeersError, match=f"exited with 1: .*recorded, but {FAR}"):
        record.handover(me, FAR)
    assert record.show() == LeadRecord("P", FAR, 2)


def test_a_change_types_into_no_pane_on_this_machine(record, herdr_server, peers, me, listener):
    peers.add_machine("aa")
    lane = listener().address
    record.sync(me, [lane, lane.replace("local", "aa")], [])
    record.handover(me, lane)
    assert record.show().lead == lane
    assert peers.sent() == herdr_server.calls("agent.prompt") == []
    with pytest.raises(PeersError, match="exited with 4"):
        record.handover(me, A)


def test_panes_on_other_machines_hear_of_every_change_of_lead_or_successor(record, peers, me):
    peers.add_machine("bb")
    peers.set_record("P", A, succession=[me], lanes=[C, FAR], appoint="lanes")
    record.sync(me, [], [])
    record.sync(me, [], [B])
    record.sync(me, [C], [B])
    record.handover(me, B)

    us, deputy, lane = (one.replace("local", "aa") for one in (me, B, C))
    assert heard(peers) == [
        (FAR, LeadRecord("P", us, 2, (), (lane, FAR))),
        (FAR, LeadRecord("P", us, 2, (deputy,), (FAR,))),
        (FAR, LeadRecord("P", deputy, 3, (), (FAR, lane))),
    ]
    notice = wire.classify(peers.sent()[0][1], me=FAR, scope=None, env={}, seen=())
    assert (notice.sender, parse_lead_notice(notice.body).appoint) == (us, "lanes")


def test_the_release_is_told_within_the_developers_scope(herdr_server, peers, me):
    for machine in ("bb", "cc"):
        peers.add_machine(machine)
    peers.set_record("P", me, succession=[FAR], lanes=[OTHER_FAR])
    # herdr-peers itself refuses this form in any pane but w9:p9.
    env = peers.env(herdr_server.env, HERDR_PEERS_SELF="aa:w9:p9", HERDR_PEERS_SCOPE="local,bb")
    PeersRecord("P", env).release(me)
    assert [(address, record.lead) for address, record in heard(peers)] == [(FAR, None)]
