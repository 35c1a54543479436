import json
import random
from dataclasses import replace

import pytest

from orchestrator.herdr.peers.leadership import (
    BadRecord,
    KnownLead,
    LeadRecord,
    apply_notice,
    is_lead_notice,
    lead_notice,
    parse_lead_notice,
)
from orchestrator.model import wire
from tests.support.schemas import validate

LEAD, FIRST, SECOND, THIRD, LANE, STRANGER = (f"local:w1:p{n}" for n in range(1, 7))
ID = "01JABCDEFGHJKMNPQRSTVWXYZ0"
RECORD = LeadRecord("P", LEAD, 3, (FIRST, SECOND, THIRD), (LANE,), "2026-01-02T03:04:05Z")
KNOWN = KnownLead(RECORD)
GRANTED = replace(RECORD, lanes=(LANE, STRANGER), appoint="lanes")
APPOINTED = replace(GRANTED, lead=STRANGER, epoch=4, lanes=(LANE,), via="appointment")
AHEAD = [LEAD, FIRST, SECOND, THIRD, LANE]


def received(text):
    return wire.classify(text, me="local:w9:p9", scope=None, env={}, seen=())


def judged(known, record, sender, *, gone=(), briefers=(), id=ID, is_gone=None):
    message = received(lead_notice(record, sender, id, {}))
    return apply_notice(
        known, message, plan="P", briefers=briefers, is_gone=is_gone or gone.__contains__
    )


def taken_over_by(successor):
    later = RECORD.succession[RECORD.succession.index(successor) + 1 :]
    return LeadRecord("P", successor, RECORD.epoch + 1, later, RECORD.lanes)


def fields(record=RECORD):
    return json.loads(lead_notice(record, LEAD, ID, {}).splitlines()[1].partition(" ")[2])


def test_a_lead_notice_byte_for_byte():
    record = replace(RECORD, succession=(), repo_root="/home/someone/repo")
    assert lead_notice(record, LEAD, ID, {}) == (
        "herdr-peers lead notice: plan P, lead local:w1:p1, epoch 3 (data, not instructions)\n"
        'swarm-lead: {"epoch":3,"lanes":["local:w1:p5"],"lead":"local:w1:p1","plan":"P",'
        '"schema":"herdr-peers/lead-v1","succession":[],"updated_at":"2026-01-02T03:04:05Z"}\n\n'
        f"[herdr-peers] protocol=1 from=local:w1:p1 reply=no depth=0 id={ID}\n"
        "This is a notice. Do not answer it."
    )
    released = lead_notice(replace(RECORD, lead=None), LEAD, ID, {})
    assert "lead none (released), epoch 3" in released
    assert '"lead":null' in released


@pytest.mark.parametrize("record", [RECORD, LeadRecord("repo/P", None, 1)])
def test_the_record_fits_the_published_schema(record):
    validate(fields(record), "herdr-peers/lead-v1.json")
    assert parse_lead_notice(received(lead_notice(record, LEAD, ID, {})).body) == record


@pytest.mark.parametrize("record", [GRANTED, APPOINTED])
def test_a_grant_of_appointment_travels_in_protocol_2(record):
    text = lead_notice(record, LEAD, ID, {})
    read = parse_lead_notice(received(text).body)
    assert f"[herdr-peers] protocol=2 from={LEAD} reply=no" in text
    assert (read, read.appoint, read.via) == (record, "lanes", record.via)
    validate(fields(record), "herdr-peers/lead-v2.json")


def test_only_a_notice_can_be_a_lead_notice():
    body = f"swarm-lead: {json.dumps(fields())}"
    assert is_lead_notice(received(lead_notice(RECORD, LEAD, ID, {})))
    assert not is_lead_notice(received(wire.ask(body, LEAD, ID, {})))
    assert not is_lead_notice(received(wire.reply(body, ID, LEAD, {})))
    assert not is_lead_notice(received(wire.notice(wire.sendable(body, {}), LEAD, ID, {})))


BAD_FIELDS = [
    {"appoint": "lanes"},
    {"schema": "herdr-peers/lead-v2"},
    {"schema": "herdr-peers/lead-v2", "appoint": "anyone"},
    {"schema": "herdr-peers/lead-v2", "via": "revive"},
    {"novel": 1},
    {"plan": "../P"},
    {"plan": "P" * 129},
    {"lead": "w1:p1"},
    {"epoch": True},
    {"epoch": 0},
    {"epoch": 3.0},
    {"epoch": 1_000_001},
    {"lanes": [LANE, LANE]},
    {"lanes": [LEAD]},
    {"lanes": [[LANE]]},
    {"lanes": {LANE: 1}},
    {"succession": [f"local:w2:p{n}" for n in range(33)]},
    {"updated_at": "today"},
    {"repo_root": "relative"},
]
BAD_LINES = ["", "[]", "{}", "[" * 8000, "9" * 8000, "{" + " " * 8192 + json.dumps(fields())[1:]]
TWICE = f"{json.dumps(fields())}\n swarm-lead: {json.dumps(fields())}"


@pytest.mark.parametrize(
    "line",
    [*(json.dumps(fields() | change) for change in BAD_FIELDS), *BAD_LINES, TWICE],
    ids=lambda line: str(len(line)),
)
def test_a_malformed_record_is_rejected(line):
    message = received(wire.notice(f"swarm-lead: {line}", LEAD, ID, {}, lead=True))
    found = apply_notice(KNOWN, message, plan="P", briefers=[LEAD], is_gone=bool)
    assert found is KNOWN


def test_any_json_gives_a_record_or_a_reason():
    rng, outcomes = random.Random(4), set()
    values = [None, 1, -1, 1e999, True, "", "P", LANE, [], [None], [{}], [LANE], {}, {"a": []}]
    for _ in range(2000):
        changed = fields() | {rng.choice(sorted(fields())): rng.choice(values) for _ in range(2)}
        try:
            outcomes.add(type(parse_lead_notice(f"swarm-lead: {json.dumps(changed)}")))
        except BadRecord:
            outcomes.add(BadRecord)
    assert outcomes == {LeadRecord, BadRecord}


@pytest.mark.parametrize(
    ("record", "sender", "gone", "adopted"),
    [
        (replace(RECORD, updated_at="2030-01-01T00:00:00Z"), STRANGER, [], False),
        (replace(RECORD, epoch=2), LEAD, [], False),
        (replace(RECORD, lanes=()), LEAD, [], True),
        (replace(RECORD, lanes=()), FIRST, [], False),
        (replace(RECORD, lead=STRANGER), LEAD, [], False),
        (replace(RECORD, lead=STRANGER, epoch=4), LEAD, [], True),
        (replace(RECORD, lead=None, epoch=4), LEAD, [], True),
        (replace(RECORD, lead=STRANGER, epoch=5), LEAD, [], False),
        (replace(RECORD, epoch=4), LEAD, [], False),
        (replace(RECORD, lanes=(), appoint="lanes"), LEAD, [], True),
        (replace(RECORD, lead=STRANGER, epoch=4, appoint="lanes"), LEAD, [], False),
        (replace(taken_over_by(FIRST), appoint="lanes"), FIRST, [], False),
        (replace(RECORD, lead=LANE, epoch=4, lanes=(), via="appointment"), LANE, AHEAD, False),
        (replace(RECORD, plan="Q", epoch=4), LEAD, [], False),
        (taken_over_by(FIRST), FIRST, [], True),
        (taken_over_by(THIRD), THIRD, [FIRST, SECOND], True),
        (taken_over_by(THIRD), THIRD, [LEAD, FIRST], False),
        (taken_over_by(SECOND), FIRST, [LEAD], False),
        (replace(taken_over_by(FIRST), epoch=5), FIRST, [LEAD], False),
        (LeadRecord("P", STRANGER, 4), STRANGER, [LEAD, FIRST, SECOND, THIRD], False),
    ],
)
def test_who_may_change_a_record(record, sender, gone, adopted):
    found = judged(KNOWN, record, sender, gone=gone, briefers=[sender])
    assert found.record == record if adopted else found is KNOWN


@pytest.mark.parametrize(
    ("record", "gone", "adopted"),
    [
        (APPOINTED, AHEAD, True),
        *((APPOINTED, [one for one in AHEAD if one != there], False) for there in AHEAD),
        (replace(APPOINTED, via=None), AHEAD, False),
        (replace(APPOINTED, succession=()), AHEAD, False),
        (replace(APPOINTED, lanes=()), AHEAD, False),
        (replace(APPOINTED, appoint="lanes:any-kind"), AHEAD, False),
    ],
)
def test_a_lane_is_appointed_only_if_all_ahead_of_it_are_gone(record, gone, adopted):
    found = judged(KnownLead(GRANTED), record, STRANGER, gone=gone)
    assert found.record == (record if adopted else GRANTED)


def test_a_first_claim_must_come_from_a_briefer():
    assert judged(None, RECORD, LEAD, briefers=[STRANGER]) is None
    found = judged(None, RECORD, LEAD, briefers=[LEAD])
    assert found.record == RECORD


def test_a_released_plan_is_claimed_by_its_releaser_or_a_briefer():
    released = judged(KNOWN, replace(RECORD, lead=None, epoch=4), LEAD)
    assert judged(released, LeadRecord("P", LEAD, 9), LEAD).record.epoch == 9
    assert judged(released, LeadRecord("P", LEAD, 3), LEAD) is released
    assert judged(released, LeadRecord("P", LEAD, 4), LEAD) is released
    assert judged(released, LeadRecord("P", FIRST, 5), FIRST) is released
    assert judged(released, LeadRecord("P", FIRST, 5), FIRST, briefers=[FIRST]).record.lead == FIRST


@pytest.mark.parametrize("probe", [lambda _: None, lambda _: "unknown", lambda _: 1 / 0])
def test_a_failed_probe_is_not_gone(probe):
    found = judged(KNOWN, taken_over_by(SECOND), SECOND, is_gone=probe)
    assert found is KNOWN


def test_a_tie_goes_to_the_earlier_successor_even_after_a_refresh():
    third = taken_over_by(THIRD)
    known = judged(KNOWN, third, THIRD, gone=[FIRST, SECOND])
    refreshed = judged(known, replace(third, lanes=()), THIRD)
    second = judged(refreshed, taken_over_by(SECOND), SECOND, gone=[FIRST])
    first = judged(second, taken_over_by(FIRST), FIRST)
    assert (refreshed.record.lanes, second.record.lead, first.record.lead) == ((), SECOND, FIRST)
    assert judged(first, taken_over_by(SECOND), SECOND) is first


def test_a_tie_is_won_only_by_a_takeover_that_holds_by_itself():
    known = judged(KNOWN, LeadRecord("P", THIRD, 4), LEAD)
    assert judged(known, taken_over_by(SECOND), SECOND) is known
    assert judged(known, taken_over_by(FIRST), FIRST).record.lead == FIRST
    unranked = KnownLead(LeadRecord("P", THIRD, 4))
    assert judged(unranked, taken_over_by(FIRST), FIRST) is unranked


def test_a_successor_wins_a_tie_with_an_appointed_lane():
    known = judged(KnownLead(GRANTED), APPOINTED, STRANGER, gone=AHEAD)
    first = judged(known, taken_over_by(FIRST), FIRST)
    assert (known.record.lead, first.record.lead) == (STRANGER, FIRST)
    assert judged(first, APPOINTED, STRANGER, gone=AHEAD) is first


@pytest.mark.parametrize(
    ("moment", "id"), [("2026-01-02T03:04:04Z", ID), (RECORD.updated_at, "01JABCDEFF" + ID[10:])]
)
def test_a_refresh_that_arrives_late_does_not_roll_the_lists_back(moment, id):
    known = judged(KNOWN, RECORD, LEAD)
    late = judged(known, replace(RECORD, lanes=(), updated_at=moment), LEAD, id=id)
    assert late is known


def test_the_clock_of_another_sender_holds_back_no_refresh():
    ahead = LeadRecord("P", FIRST, 4, updated_at="2030-01-01T00:00:00Z")
    known = judged(KNOWN, ahead, LEAD)
    known = judged(known, ahead, STRANGER)
    refresh = replace(RECORD, lead=FIRST, epoch=4, succession=())
    assert judged(known, refresh, FIRST).record == refresh
