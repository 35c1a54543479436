"""The lists of keys, from the model of `swarm.toml` and its descriptions."""

import json

from orchestrator.settings.descriptions import DURATION, MEANINGS
from orchestrator.settings.schema import settings_schema
from tests.reference.markdown import item

SEE = {
    "plan": "dwp-plans.md",
    "on_event": "steering.md",
    "sync_interval": "delivery.md#when-the-base-moves",
    "sandbox": "sandbox.md",
    "hosts": "hosts.md",
    "scope": "steering.md#when-the-plan-does-not-fit",
    "transport": "herdr.md",
    "model": "agents.md",
    **dict.fromkeys(["limits", "prices"], "accounts.md"),
    **dict.fromkeys(["finish", "children"], "delivery.md"),
    **dict.fromkeys(["install", "setup", "keep", "checkpoint_interval"], "workspaces.md"),
    **dict.fromkeys(["test", "exempt", "shared", "review", "max_gates"], "quality.md"),
    **dict.fromkeys(["gates", "must_fail_first", "compare"], "quality.md"),
}
# Each of these has a section of its own.
_APART = ("tasks", "accounts", "agents")
_UNITS = {"h": 3600, "m": 60, "s": 1}


def parts():
    schema = settings_schema()
    tables, keys = {"Settings": schema, **schema["$defs"]}, schema["properties"]
    apart = {key: list(_entries(tables, _table_in(keys[key]))) for key in _APART}
    return {"top": list(_entries(tables, "Settings", without=_APART)), **apart}


def _entries(tables, name, depth=0, without=()):
    table = tables[name]
    for key, meaning in MEANINGS[name].items():
        if key not in without:
            shape = table["properties"][key]
            default = "required" if key in table.get("required", ()) else _default(shape, meaning)
            note, see = f" ({default})" if default else "", None if depth else SEE.get(key)
            yield item(key, meaning.removesuffix(DURATION), depth=depth, see=see, note=note)
            if inner := _table_in(shape):
                yield from _entries(tables, inner, depth + 1)


def _default(shape, meaning):
    """The page says once that a key without one is unset, empty or false."""
    default = shape.get("default")
    if default is None or default is False or default == "":
        return None
    if meaning.endswith(DURATION):
        unit = next(unit for unit, seconds in _UNITS.items() if default % seconds == 0)
        default = f"{int(default) // _UNITS[unit]}{unit}"
    return f"`{json.dumps(default)}`"


def _table_in(shape):
    """The name of the table that a key holds, be it alone, in a list or under names."""
    if "$ref" in shape:
        return shape["$ref"].rpartition("/")[2]
    inner = [*shape.get("anyOf", ()), shape.get("items"), shape.get("additionalProperties")]
    return next(filter(None, (_table_in(each) for each in inner if isinstance(each, dict))), None)
