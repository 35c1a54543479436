"""Verbs for limits, host abilities and configuration."""

from dataclasses import asdict
from pathlib import Path

from ledger import config, needs, resources
from ledger.abilities import Abilities, effective_abilities
from ledger.addons import ABILITIES, DESCRIPTORS
from ledger.encoding import parse_object
from ledger.records import repository_of
from ledger.verbs.invocation import Invocation, UsageError, say, say_recorded, show, warn


def report(call: Invocation) -> None:
    records, names = call.records, _abilities(call).names
    files = [Path(name) for name in call.options.instructions] or records.folder.glob("*.md")
    limits = [asdict(limit) for limit in resources.limits(records, names)]
    holds = [asdict(need) for need in needs.holds(records, names)]
    usage = {name: asdict(item) for name, item in resources.usage(records, files).items()}
    show({"limits": limits, "holds": holds, "usage": usage})


def routing(call: Invocation) -> None:
    show(resources.routing(call.records, _abilities(call).names))


def abilities(call: Invocation) -> None:
    found = _abilities(call)
    show({"abilities": _flags(found), **asdict(found)})


def capabilities(call: Invocation) -> None:
    show(_flags(_abilities(call, host_only=True)))


def hold(call: Invocation) -> int:
    names = _abilities(call).names
    found = needs.holds(call.records, names)
    for need in found:
        say(f"HOLD: {need.reason}\n  {need.command}")
    if not found:
        say("OK: nothing holds dispatch")
    for limit in resources.limits(call.records, names):
        if not limit.enforced and (limit.spent or 0) > limit.limit:
            use = f"{limit.spent:g} of {limit.limit:g} {limit.unit}"
            say(f"{limit.id} is at {use}, but is {limit.mode}")
    return 1 if found else 0


def exhaust(call: Invocation) -> None:
    _mark(call, "exhausted")
    limit = call.records.contract.limit(call.required("limit"))
    if limit.enforcement == "advisory":
        say(f"the contract declares {limit.id} advisory, so this holds nothing")


def recover(call: Invocation) -> None:
    _mark(call, "recovered")


def settle(call: Invocation) -> None:
    key, disposition = call.required("key"), call.required("disposition")
    say_recorded(resources.settle(call.writable, key, disposition, call.options.detail or ""))


def show_config(call: Invocation) -> None:
    loaded = config.load_config(_repo(call))
    warn(loaded.warnings)
    show(asdict(loaded))


def enable(call: Invocation) -> None:
    options, key = call.options, call.operands[0]
    config.set_addon(_root(call), key, enabled=True, version=options.version, note=options.note)
    say(f"OK: {key} is enabled")


def disable(call: Invocation) -> None:
    key = call.operands[0]
    config.set_addon(_root(call), key, enabled=False, note=call.options.note)
    say(f"OK: {key} is disabled")


def host(call: Invocation) -> None:
    ability, _, value = call.operands[0].partition("=")
    if value not in ("true", "false"):
        raise UsageError("config host takes ABILITY=true or ABILITY=false")
    config.set_host_ability(_root(call), ability, value == "true")
    say(f"OK: {ability} is {value}")


def _mark(call: Invocation, state: str) -> None:
    limit = call.required("limit")
    say_recorded(resources.mark_limit(call.writable, limit, state, call.options.detail or ""))


def _repo(call: Invocation) -> Path:
    if call.options.repo:
        return Path(call.options.repo)
    if call.options.plan:
        return repository_of(call.folder)
    here = Path.cwd()
    places = [here, *here.parents]
    top = next((place for place in places if (place / ".git").exists()), here)
    inside = places[: places.index(top)]
    return next((place for place in inside if (place / ".dwp").is_dir()), top)


def _root(call: Invocation) -> Path:
    return Path.home() if call.options.user else _repo(call)


def _abilities(call: Invocation, *, host_only: bool = False) -> Abilities:
    declared = parse_object(call.options.caps or "{}", "--caps")
    descriptors = {} if host_only or call.options.host_only else DESCRIPTORS
    found = effective_abilities(_repo(call), declared, descriptors=descriptors)
    warn(found.warnings)
    return found


def _flags(found: Abilities) -> dict[str, bool]:
    return {name: name in found.names for name in ABILITIES}
