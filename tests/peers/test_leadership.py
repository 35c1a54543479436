import json
import random
from dataclasses import replace

import pytest

from orchestrator.herdr.peers.leadership import (
    BadRecord,
    LeadRecord,
    PeerRole,
    is_lead_notice,
    judge,
    lead_notice,
    parse_lead_notice,
)
from orchestrator.model import wire
from tests.support.schemas import validate

LEAD, FIRST, SECOND, THIRD, LANE, STRANGER = (f"local:w1:p{n}" for n in range(1, 7))
ID = "01JABCDEFGHJKMNPQRSTVWXYZ0"
RECORD = LeadRecord("P", LEAD, 3, (FIRST, SECOND, THIRD), (LANE,), "2026-01-02T03:04:05Z")
KNOWN = PeerRole(RECORD)


def received(text):
    return wire.classify(text, me="local:w9:p9", scope=None, env={}, seen=())


def judged(known, record, sender, *, gone=(), briefers=(), id=ID, is_gone=None):
    message = received(lead_notice(record, sender, id, {}))
    return judge(known, message, plan="P", briefers=briefers, is_gone=is_gone or gone.__contains__)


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


def test_only_a_notice_can_be_a_lead_notice():
    body = f"swarm-lead: {json.dumps(fields())}"
    assert is_lead_notice(received(lead_notice(RECORD, LEAD, ID, {})))
    assert not is_lead_notice(received(wire.ask(body, LEAD, ID, {})))
    assert not is_lead_notice(received(wire.reply(body, ID, LEAD, {})))
    assert not is_lead_notice(received(wire.notice(wire.sendable(body, {}), LEAD, ID, {})))


BAD_FIELDS = [
    {"appoint": "lanes"},
    {"schema": "herdr-peers/lead-v2"},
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
    found = judge(KNOWN, message, plan="P", briefers=[LEAD], is_gone=bool)
    assert (found.status, found.rule, found.standing) == ("rejected", 1, KNOWN)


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
    ("record", "sender", "gone", "status", "rule"),
    [
        (replace(RECORD, updated_at="2030-01-01T00:00:00Z"), STRANGER, [], "current", 2),
        (replace(RECORD, epoch=2), LEAD, [], "rejected", 3),
        (replace(RECORD, lanes=()), LEAD, [], "adopted", 5),
        (replace(RECORD, lanes=()), FIRST, [], "rejected", 9),
        (replace(RECORD, lead=STRANGER), LEAD, [], "rejected", 9),
        (replace(RECORD, lead=STRANGER, epoch=4), LEAD, [], "adopted", 6),
        (replace(RECORD, lead=None, epoch=4), LEAD, [], "adopted", 6),
        (replace(RECORD, lead=STRANGER, epoch=5), LEAD, [], "rejected", 9),
        (replace(RECORD, plan="Q", epoch=4), LEAD, [], "rejected", 9),
        (RECORD.taken_over_by(FIRST), FIRST, [], "adopted", 7),
        (RECORD.taken_over_by(THIRD), THIRD, [FIRST, SECOND], "adopted", 7),
        (RECORD.taken_over_by(THIRD), THIRD, [LEAD, FIRST], "rejected", 9),
        (RECORD.taken_over_by(SECOND), FIRST, [LEAD], "rejected", 9),
        (replace(RECORD.taken_over_by(FIRST), epoch=5), FIRST, [LEAD], "rejected", 9),
        (LeadRecord("P", STRANGER, 4), STRANGER, [LEAD, FIRST, SECOND, THIRD], "rejected", 9),
    ],
)
def test_who_may_change_a_record(record, sender, gone, status, rule):
    found = judged(KNOWN, record, sender, gone=gone, briefers=[sender])
    assert (found.status, found.rule) == (status, rule)
    assert found.standing.record == (record if status == "adopted" else RECORD)


def test_a_first_claim_must_come_from_a_briefer():
    assert judged(None, RECORD, LEAD, briefers=[STRANGER]).standing is None
    found = judged(None, RECORD, LEAD, briefers=[LEAD])
    assert (found.rule, found.standing.record) == (4, RECORD)


def test_a_released_plan_is_claimed_by_its_releaser_or_a_briefer():
    released = judged(KNOWN, replace(RECORD, lead=None, epoch=4), LEAD).standing
    assert judged(released, LeadRecord("P", LEAD, 9), LEAD).rule == 4
    assert judged(released, LeadRecord("P", LEAD, 4), LEAD).rule == 9
    assert judged(released, LeadRecord("P", FIRST, 5), FIRST).rule == 9
    assert judged(released, LeadRecord("P", FIRST, 5), FIRST, briefers=[FIRST]).rule == 4


@pytest.mark.parametrize("probe", [lambda _: None, lambda _: "unknown", lambda _: 1 / 0])
def test_a_failed_probe_is_not_gone(probe):
    found = judged(KNOWN, RECORD.taken_over_by(SECOND), SECOND, is_gone=probe)
    assert found.status == "rejected"
    assert FIRST in found.reason


def test_a_tie_goes_to_the_earlier_successor_even_after_a_refresh():
    third = RECORD.taken_over_by(THIRD)
    known = judged(KNOWN, third, THIRD, gone=[FIRST, SECOND]).standing
    refreshed = judged(known, replace(third, lanes=()), THIRD)
    second = judged(refreshed.standing, RECORD.taken_over_by(SECOND), SECOND)
    first = judged(second.standing, RECORD.taken_over_by(FIRST), FIRST)
    assert (refreshed.rule, second.rule, first.rule) == (5, 8, 8)
    assert judged(first.standing, RECORD.taken_over_by(SECOND), SECOND).status == "rejected"


def test_there_is_no_tie_with_a_handover():
    known = judged(KNOWN, LeadRecord("P", SECOND, 4), LEAD).standing
    assert judged(known, RECORD.taken_over_by(FIRST), FIRST).status == "rejected"


@pytest.mark.parametrize(
    ("moment", "id"), [("2026-01-02T03:04:04Z", ID), (RECORD.updated_at, "01JABCDEFF" + ID[10:])]
)
def test_a_refresh_that_arrives_late_does_not_roll_the_lists_back(moment, id):
    known = judged(KNOWN, RECORD, LEAD).standing
    late = judged(known, replace(RECORD, lanes=(), updated_at=moment), LEAD, id=id)
    assert (late.status, late.standing.record) == ("rejected", RECORD)


def test_the_clock_of_another_sender_holds_back_no_refresh():
    ahead = LeadRecord("P", FIRST, 4, updated_at="2030-01-01T00:00:00Z")
    known = judged(KNOWN, ahead, LEAD).standing
    known = judged(known, ahead, STRANGER).standing
    assert judged(known, replace(RECORD, lead=FIRST, epoch=4, succession=()), FIRST).rule == 5
