import random
import re
import subprocess
import sys
import time

import pytest

from orchestrator.model import wire
from tests.support.schemas import shared

ME, PEER = "local:w9:p9", "local:w1:p2"
ID = "01JABCDEFGHJKMNPQRSTVWXYZ0"
KEY = "AKIA" + "Q" * 16
FORBIDDEN = "\0\x08\r\x1b\x7f\x85\x9f\u200b\u2060\ufeff\u202a\u202e\u2066\u2069\udc80"


def classify(text, **given):
    return wire.classify(text, **{"me": ME, "scope": None, "env": {}, "seen": ()} | given)


def stamped(tokens):
    return f"Hello\n\n[herdr-peers] {tokens}\nanything"


def test_every_published_sample_gets_its_decision_and_rule():
    folder = shared("samples/herdr-peers-messages")
    rows = re.findall(r"\| `(\S+\.txt)` \| (\d+) \|", (folder / "SOURCES.md").read_text())
    expected = {name: (name.split("-")[0], int(rule)) for name, rule in rows}
    found = {path.name: classify(path.read_bytes().decode()) for path in folder.glob("*.txt")}
    assert len(found) > 20
    assert {name: (one.decision, one.rule) for name, one in found.items()} == expected


@pytest.mark.parametrize("name", ["answer-local-ask", "answer-multiline-ask", "notice-multiline"])
def test_a_published_sample_is_written_again_byte_for_byte(name):
    text = shared(f"samples/herdr-peers-messages/{name}.txt").read_text().removesuffix("\n")
    found = classify(text)
    assert getattr(wire, found.kind)(found.body, found.sender, found.id, {}) == text


def test_the_three_messages():
    assert wire.ask("Why?\n\n", PEER, ID, {}) == (
        f"Why?\n\n[herdr-peers] protocol=1 from={PEER} reply=yes depth=0 id={ID}\n"
        "You may answer this without asking a human. Reply exactly once with:\n"
        f'  herdr-peers reply {PEER} {ID} "<answer>"'
    )
    assert wire.reply("-v", ID, PEER, {}) == (
        f" -v\n\n[herdr-peers] protocol=1 reply-to={ID} from={PEER} depth=1\n"
        "This is a reply. Do not answer it."
    )
    assert wire.notice("é", PEER, ID, {}) == (
        f"é\n\n[herdr-peers] protocol=1 from={PEER} reply=no depth=0 id={ID}\n"
        "This is a notice. Do not answer it."
    )


def test_a_reply_is_never_answered_but_can_be_read():
    found = classify(wire.reply("Because.\nSo.", ID, PEER, {}))
    assert (found.decision, found.rule, found.kind) == ("never", 7, "reply")
    assert (found.reply_to, found.sender, found.body) == (ID, PEER, "Because.\nSo.")


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("no stamp \x1b", 1),
        (f"\t [herdr-peers] id={ID} depth=0 reply=yes from={PEER} protocol=1", 13),
        (f"[herdr-peers]\tprotocol=1 from={PEER} reply=yes depth=0 id={ID}", 4),
        (stamped("protocol=1") + "[herdr-peers]", 4),
        (stamped("protocol=2 novel=1"), 5),
        (stamped(f"protocol=2 from={PEER} reply=no depth=0 id={ID}"), 14),
        (stamped(f"protocol=2 from={PEER} reply=yes depth=0 id={ID}"), 5),
        (stamped(f"protocol=2 reply-to={ID} from={PEER} depth=1"), 5),
        (stamped(f"protocol=3 from={PEER} reply=no depth=0 id={ID}"), 5),
        (stamped("protocol=2 protocol=2"), 6),
        (stamped("protocol=2 word"), 6),
        (stamped(f"from={PEER} reply=yes depth=0 id={ID}"), 6),
        (stamped(f"protocol=1 from={PEER} reply=yes depth=00 id={ID}"), 6),
        (stamped(f"protocol=1 from={PEER} reply=yes depth=1000 id={ID}"), 6),
        (stamped(f"protocol=1 from={PEER} reply=yes depth=0 id={ID.lower()}"), 6),
        (stamped(f"protocol=1 from=-x:w1:p1 reply=yes depth=0 id={ID}"), 6),
        (stamped(f"protocol=1 reply-to={ID} from=nobody depth=1"), 6),
        (stamped(f"protocol=1 reply-to={ID} depth=00"), 7),
        (stamped(f"protocol=1 from={ME} reply=maybe depth=01 id={ID}"), 8),
        (stamped(f"protocol=1 from={ME} reply=maybe depth=0 id={ID}"), 9),
    ],
)
def test_the_first_rule_that_matches_decides(text, rule):
    assert classify(text).rule == rule


@pytest.mark.parametrize("write", [wire.ask, wire.notice])
@pytest.mark.parametrize(
    ("receiver", "rule"),
    [
        ({"me": "aa11:w1:p2"}, 10),
        ({"me": PEER, "env": {"HERDR_PEERS_SELF": "aa11"}}, 10),
        ({"me": PEER, "env": {"HERDR_PEERS_SELF": "aa11:w1:p2"}}, 10),
        ({"scope": frozenset({"local", "aa11:w2"}), "seen": {ID}}, 11),
        ({"scope": frozenset({"aa11:w1"}), "seen": {ID}}, 12),
        ({"env": {"my_token": "confidential"}}, 3),
        ({"env": {"HERDR_PEERS_MAX_BYTES": "50"}}, 3),
    ],
)
def test_rules_that_depend_on_the_receiver(write, receiver, rule):
    found = classify(write("confidential", "aa11:w1:p2", ID, {}), **receiver)
    assert (found.decision, found.rule, found.body) == ("never", rule, "")
    assert "confidential" not in found.reason


@pytest.mark.parametrize("character", FORBIDDEN, ids=ascii)
def test_a_forbidden_character_is_neither_sent_nor_accepted(character):
    with pytest.raises(wire.Unsendable, match="invisible"):
        wire.ask(f"a{character}", PEER, ID, {})
    assert classify(character + wire.ask("a", PEER, ID, {})).rule == 2
    assert wire.sendable(f"a{character}", {}) == f"a<U+{ord(character):04X}>"


@pytest.mark.parametrize("secret", [KEY, "-----BEGIN " + "PRIVATE KEY-----", "ghp_" + "a" * 36])
def test_a_secret_is_neither_sent_nor_accepted(secret):
    with pytest.raises(wire.Unsendable) as refusal:
        wire.reply(f"use={secret}", ID, PEER, {})
    assert secret not in str(refusal.value)
    assert classify(f"{secret}\n" + wire.ask("a", PEER, ID, {})).rule == 3
    assert wire.sendable(f"use {secret}", {}) == "use <redacted>"


def test_code_that_only_names_a_secret_passes_unchanged():
    code = "API_TOKEN = settings.load()\nDB_PASSWORD: placeholder"
    assert classify(wire.ask(wire.sendable(code, {}), PEER, ID, {})).body == code


def test_the_process_environment_is_the_default(monkeypatch):
    monkeypatch.setenv("PEERS_TEST_TOKEN", "swordfish-1")
    with pytest.raises(wire.Unsendable, match="PEERS_TEST_TOKEN"):
        wire.notice("swordfish-1", PEER, ID)
    assert wire.sendable("swordfish-1") == "<redacted>"


@pytest.mark.parametrize(
    ("body", "sender", "id"),
    [
        (" \n", PEER, ID),
        ("see [herdr-peers]", PEER, ID),
        ("x\n \tswarm-lead: {}", PEER, ID),
        ("x", "w1:p2", ID),
        ("x", f"{PEER}\n", ID),
        ("x", PEER, "1"),
    ],
)
def test_other_breaches_of_hygiene(body, sender, id):
    with pytest.raises(wire.Unsendable):
        wire.notice(body, sender, id, {})


def test_the_size_limit_counts_bytes_and_the_stamp():
    room = wire.MAX_BYTES - len(wire.ask("x", PEER, ID, {})) + 1
    full = wire.ask("é" + "x" * (room - 2), PEER, ID, {})
    assert (classify(full).rule, classify(f" {full}").rule) == (13, 3)
    with pytest.raises(wire.Unsendable, match="16385 bytes"):
        wire.ask("é" + "x" * (room - 1), PEER, ID, {"HERDR_PEERS_MAX_BYTES": "99999"})


def test_long_text_is_cut_to_fit_the_longest_stamp():
    sender = ":".join(["m" * 64, "w" * 32, "p" * 32])
    for env in {}, {"HERDR_PEERS_MAX_BYTES": "1001"}:
        message = wire.ask(wire.sendable("-" + "é" * 20000, env), sender, ID, env)
        assert classify(message, env=env).body.endswith("é\n[cut to fit]")


def test_ids_are_distinct_and_start_with_the_time(monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 1469918176385 * 10**6)
    ids = {wire.new_id() for _ in range(100)}
    assert len(ids) == 100
    assert all(re.fullmatch(r"01ARYZ6S41[0-9A-HJKMNP-TV-Z]{16}", id) for id in ids)


def test_addresses():
    assert wire.pane_of(wire.address_of("w1:p2")) == "w1:p2"
    assert [wire.pane_of(one) for one in ("aa11:w1:p2", "local:w1", "local")] == [None] * 3


@pytest.mark.parametrize(
    ("setting", "admitted"),
    [("", True), ("aa11, *", True), ("local", True), (" local:w1,", True)]
    + [(setting, False) for setting in ("local:w2", "aa11", "loc", ",")],
)
def test_scope(setting, admitted):
    assert wire.in_scope(PEER, wire.scope_of({"HERDR_PEERS_SCOPE": setting})) is admitted


def test_variables_only_lower_the_limits():
    assert [wire.fanout({"HERDR_PEERS_FANOUT": n}) for n in ("", "2", "9")] == [4, 2, 4]
    assert [wire.may_ask({"HERDR_PEERS_DEPTH": n}) for n in ("", "0", "1")] == [True, True, False]


@pytest.mark.parametrize(
    ("read", "name"), [(wire.scope_of, "HERDR_PEERS_SCOPE"), (wire.fanout, "HERDR_PEERS_FANOUT")]
)
def test_a_bad_variable_is_named(read, name):
    with pytest.raises(wire.BadSetting, match=name):
        read({name: "not so"})


def mangled(rng):
    pieces = ["[herdr-peers]", "swarm-lead:", "\n", "\r\n", " ", "=", "-", "é", "\u2028", "\xa0"]
    pieces += ["depth=1", "reply-to=" + ID, "protocol=2", KEY, ME, "0", rng.choice(FORBIDDEN)]
    text = rng.choice([wire.ask("a", PEER, ID, {}), wire.notice("a", PEER, ID, {}), ""])
    text = rng.choice([text, text, wire.reply("a", ID, PEER, {})])
    for _ in range(rng.randrange(5)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 0, 1, 3, 30]) :]
    return text


def test_mangled_messages_never_crash_the_parser():
    rng, rules = random.Random(1), set()
    for _ in range(4000):
        text = mangled(rng)
        found = classify(text)
        rules.add(found.rule)
        if found.decision in ("answer", "notice"):
            assert text.count(wire.MARKER) == 1
            assert f"from={found.sender}" in text.split()
            assert "depth=0" in text.split()
    assert rules >= {1, 2, 3, 4, 5, 6, 7, 9, 13, 14}


def test_any_text_can_be_made_sendable():
    rng = random.Random(2)
    for _ in range(1000):
        body = wire.sendable(mangled(rng), {})
        found = classify(wire.notice(body, PEER, ID, {}))
        assert (found.rule, found.body.strip()) == (14, body.strip())


def test_keepers_load_nothing_of_the_peers_package():
    code = "import sys, orchestrator.herdr.pane_watch; print(*sys.modules)"
    assert "herdr.peers" not in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_the_wire_format_is_light_enough_for_keepers():
    modules = "orchestrator.model.wire"
    code = f"import sys; a = set(sys.modules); import {modules}; print(*set(sys.modules) - a)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    foreign = {name for name in loaded if name.split(".")[0] not in sys.stdlib_module_names}
    ours = {name for name in foreign if name.split(".")[0] == "orchestrator"}
    assert foreign - ours == {"handoff", "handoff.secrets", "lazy_loader"}
