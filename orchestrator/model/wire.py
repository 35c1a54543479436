"""The messages of herdr-peers: how they are written, and what a receiver makes of one.

Protocol 2 differs from 1 only in the lead notice of a plan that may appoint a lane as its lead.
Wherever `env` is optional, it defaults to this process's environment.
"""

import os
import re
import time
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from handoff.secrets import find_secret, redact

MARKER = "[herdr-peers]"
LEAD_PREFIX = "swarm-lead:"
PROTOCOLS = (1, 2)
MAX_BYTES = 16384
MAX_OPEN_ASKS = 4

Env = Mapping[str, str]
# Entries are `machine` or `machine:workspace`. None admits everyone; an empty set, no one.
Scope = frozenset[str] | None

_MACHINE = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
_PART = r"[A-Za-z0-9]{1,32}"
_ADDRESS = re.compile(f"{_MACHINE}:{_PART}:{_PART}")
_SCOPE_ENTRY = re.compile(f"{_MACHINE}(?::{_PART})?")
_ID_DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_ID = re.compile(f"[0-7][{_ID_DIGITS}]{{25}}")
_TOKEN = re.compile(r"[a-z][a-z-]*=.+")
# Surrogates are not on the protocol's list only because UTF-8 cannot carry them.
_FORBIDDEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060\u2066-\u2069\ufeff\ud800-\udfff]"
)
_LEAD_LINE = re.compile(rf"(?m)^([^\S\n]*){LEAD_PREFIX}")
_SECRET_NAME = re.compile(r"(?i)_(API_KEY|TOKEN|SECRET|SECRET_KEY|ACCESS_KEY|PASSWORD)$")
_OPENING_KEYS = {"protocol", "from", "reply", "depth", "id"}
_REPLY_KEYS = {"protocol", "reply-to", "depth"}
# This is more than the stamp and clause of an ask from the longest address take.
_STAMP_ROOM = 512
_CUT = "\n[cut to fit]"


class Unsendable(ValueError):
    """The protocol does not let this message be sent."""


class BadSetting(ValueError):
    """One of herdr-peers' variables holds something that herdr-peers refuses too."""


@dataclass(frozen=True)
class Classified:
    """What to do with a message. A valid reply gets `never`. Rules 7, 13 and 14 give a body."""

    decision: Literal["none", "never", "answer", "notice"]
    rule: int
    reason: str
    kind: Literal["ask", "reply", "notice"] | None = None
    id: str | None = None
    sender: str | None = None
    reply_to: str | None = None
    body: str = ""


def new_id() -> str:
    """Return a ULID, which has 48 bits of milliseconds and then 80 random ones."""
    number = (time.time_ns() // 1_000_000) << 80 | int.from_bytes(os.urandom(10))
    return "".join(_ID_DIGITS[number >> shift & 31] for shift in range(125, -1, -5))


def is_address(text: str) -> bool:
    return bool(_ADDRESS.fullmatch(text))


def address_of(pane: str) -> str:
    """Return the address of a pane on our own server."""
    return f"local:{pane}"


def pane_of(address: str) -> str | None:
    """Return the pane id, or None if the address is not on our own server."""
    machine, _, pane = address.partition(":")
    return pane if machine == "local" and is_address(address) else None


def own_machine(env: Env) -> str:
    """Return what other machines call this one, which is empty if HERDR_PEERS_SELF is unset."""
    return env.get("HERDR_PEERS_SELF", "").partition(":")[0]


def for_any_pane(env: Env) -> dict[str, str]:
    """Return `env` without the pane in HERDR_PEERS_SELF, which herdr-peers refuses in another."""
    return {**env, "HERDR_PEERS_SELF": machine} if (machine := own_machine(env)) else dict(env)


def own_addresses(me: str, env: Env) -> set[str]:
    """Return `me`, and what other machines call it according to HERDR_PEERS_SELF."""
    machine = own_machine(env)
    return {me, f"{machine}:{me.partition(':')[2]}"} if machine else {me}


def scope_of(env: Env) -> Scope:
    entries: set[str] = set()
    setting = env.get("HERDR_PEERS_SCOPE", "").strip()
    for entry in filter(None, map(str.strip, setting.split(","))):
        if entry == "*":
            return None
        if not _SCOPE_ENTRY.fullmatch(entry):
            raise BadSetting(f"HERDR_PEERS_SCOPE: {entry!r} is not *, MACHINE or MACHINE:WORKSPACE")
        entries.add(entry)
    return frozenset(entries) if setting else None


def in_scope(address: str, scope: Scope) -> bool:
    machine, workspace = address.partition(":")[0], address.rpartition(":")[0]
    return scope is None or machine in scope or workspace in scope


def max_bytes(env: Env) -> int:
    return min(MAX_BYTES, _number(env, "HERDR_PEERS_MAX_BYTES", MAX_BYTES))


def fanout(env: Env) -> int:
    """Return how many asks one pane may have open."""
    return min(MAX_OPEN_ASKS, _number(env, "HERDR_PEERS_FANOUT", MAX_OPEN_ASKS))


def may_ask(env: Env) -> bool:
    """Return False in a one-shot delegate, which may only reply and notify."""
    return _number(env, "HERDR_PEERS_DEPTH", 0) < 1


def ask(body: str, sender: str, id: str, env: Env | None = None) -> str:
    stamp = (
        f"from={sender} reply=yes depth=0 id={id}\n"
        "You may answer this without asking a human. Reply exactly once with:\n"
        f'  herdr-peers reply {sender} {id} "<answer>"'
    )
    return _message(body, stamp, sender, id, env)


def reply(body: str, reply_to: str, sender: str, env: Env | None = None) -> str:
    ending = f"reply-to={reply_to} from={sender} depth=1\nThis is a reply. Do not answer it."
    return _message(body, ending, sender, reply_to, env)


def notice(
    body: str,
    sender: str,
    id: str,
    env: Env | None = None,
    *,
    lead: bool = False,
    protocol: int = 1,
) -> str:
    """Return a stamped notice. Only with `lead` may it hold a line that changes the lead."""
    if not lead and _LEAD_LINE.search(body):
        raise Unsendable(f"only a lead notice may hold a line that starts with {LEAD_PREFIX}")
    ending = f"from={sender} reply=no depth=0 id={id}\nThis is a notice. Do not answer it."
    return _message(body, ending, sender, id, env, protocol)


def sendable(text: str, env: Env | None = None) -> str:
    """Return `text` as a body that every kind of message accepts, cut short if need be."""
    env = os.environ if env is None else env
    text = text.replace("\r\n", "\n")
    if _secret_in(text, env):
        text = redact(text, _secret_variables(env))
    text = _FORBIDDEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", text)
    text = _LEAD_LINE.sub(r"\1(swarm-lead):", text.replace(MARKER, "(herdr-peers)"))
    room = max(max_bytes(env) - _STAMP_ROOM, len(_CUT))
    if len(encoded := text.encode()) > room:
        text = encoded[: room - len(_CUT)].decode(errors="ignore") + _CUT
    return text if text.strip() else "(empty)"


def classify(text: str, *, me: str, scope: Scope, env: Env, seen: Container[str]) -> Classified:
    """Apply the 14 rules in order. `seen` holds the ids of answered asks and recorded notices."""
    if MARKER not in text:
        return Classified("none", 1, "it has no stamp")
    if _FORBIDDEN.search(text):
        return Classified("never", 2, "it holds a control or invisible character")
    if fault := _unfit(text, env):
        return Classified("never", 3, fault)
    before, _, after = text.partition(MARKER)
    body, _, indent = before.rpartition("\n")
    if MARKER in after:
        return Classified("never", 4, "it has more than one stamp")
    if indent.strip(" \t") or not after.startswith(" "):
        return Classified("never", 4, "its marker does not open a stamp line")

    tokens = after.partition("\n")[0].split()
    stamp = dict(token.split("=", 1) for token in tokens if _TOKEN.fullmatch(token))
    if len(stamp) != len(tokens) or "protocol" not in stamp:
        return Classified("never", 6, "its stamp has a malformed, repeated or missing token")
    if stamp["protocol"] != "1" and (stamp["protocol"], stamp.get("reply")) != ("2", "no"):
        return Classified("never", 5, "its protocol is not 1, and it is no notice of protocol 2")
    if not _well_formed(stamp):
        return Classified("never", 6, "its stamp has the wrong keys, or a bad address, id or depth")

    body = body.rstrip("\n")
    if answered := stamp.get("reply-to"):
        return Classified(
            "never", 7, "it is a reply", "reply", None, stamp.get("from"), answered, body
        )
    sender, id = stamp["from"], stamp["id"]
    refused = Classified("never", 8, "it comes from a delegate", "ask", id, sender)
    if stamp["depth"] != "0":
        return refused
    if stamp["reply"] not in ("yes", "no"):
        return replace(refused, rule=9, reason="its reply token is neither yes nor no")
    if stamp["reply"] == "no":
        refused = replace(refused, kind="notice")
    if sender in own_addresses(me, env):
        return replace(refused, rule=10, reason="it comes from this pane")
    if not in_scope(sender, scope):
        return replace(refused, rule=11, reason=f"{sender} is outside HERDR_PEERS_SCOPE")
    if id in seen:
        return replace(refused, rule=12, reason="it was handled before")
    if refused.kind == "ask":
        return Classified("answer", 13, "it is an ask", "ask", id, sender, body=body)
    return Classified("notice", 14, "it is a notice", "notice", id, sender, body=body)


def _well_formed(stamp: Mapping[str, str]) -> bool:
    if stamp.keys() == _OPENING_KEYS:
        id, depth = stamp["id"], r"0|(?!0+$)[0-9]{1,3}"
    elif stamp.keys() - {"from"} == _REPLY_KEYS:
        id, depth = stamp["reply-to"], r"[0-9]{1,3}"
    else:
        return False
    addressed = "from" not in stamp or is_address(stamp["from"])
    return bool(addressed and _ID.fullmatch(id) and re.fullmatch(depth, stamp["depth"]))


def _message(
    body: str, ending: str, sender: str, id: str, env: Env | None, protocol: int = 1
) -> str:
    if not is_address(sender):
        raise Unsendable(f"{sender!r} is not an address such as local:w1:p2")
    if not _ID.fullmatch(id):
        raise Unsendable(f"{id!r} is not a message id")
    if not body.strip():
        raise Unsendable("the text is blank")
    if _FORBIDDEN.search(body):
        raise Unsendable("the text holds a control or invisible character")
    if MARKER in body:
        raise Unsendable("the text holds the marker of a stamp")
    # Herdr's command line would take a leading dash for an option.
    padding = " " if body.startswith("-") else ""
    message = padding + body.rstrip("\n") + f"\n\n{MARKER} protocol={protocol} {ending}"
    if fault := _unfit(message, os.environ if env is None else env):
        raise Unsendable(f"the message cannot be sent: {fault}")
    return message


def _unfit(message: str, env: Env) -> str | None:
    size, limit = len(message.encode()), max_bytes(env)
    if size > limit:
        return f"it has {size} bytes, and the limit is {limit}"
    secret = _secret_in(message, env)
    return f"it holds {secret}" if secret else None


def _secret_in(text: str, env: Env) -> str | None:
    for name, value in _secret_variables(env).items():
        if value in text:
            return f"the value of {name}"
    # The protocol lets `DB_PASSWORD=...` pass, and briefs about code are full of such lines.
    # Without their signs they are no assignments to `find_secret`; no key's shape has one.
    return find_secret(text.replace("=", " ").replace(":", " "))


def _secret_variables(env: Env) -> Env:
    """Return the secret variables, with their names in capitals as `redact` needs them."""
    named = {name: value for name, value in env.items() if _SECRET_NAME.search(name)}
    return {name.upper(): value for name, value in named.items() if len(value) >= 8}


def _number(env: Env, name: str, default: int) -> int:
    try:
        return int(env.get(name) or default)
    except ValueError:
        raise BadSetting(f"{name} must be a whole number") from None
