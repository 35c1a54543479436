"""Writing a `swarm.toml`. The standard library only reads TOML."""

import json
from collections.abc import Mapping
from typing import Any


def dumps(document: Mapping[str, Any]) -> str:
    plain, tables = [], []
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            tables += [f"\n[[{key}]]\n{_pairs(entry)}" for entry in value]
        elif key == "agents":
            tables += [f"\n[agents.{name}]\n{_pairs(entry)}" for name, entry in value.items()]
        else:
            plain.append(_pairs({key: value}))
    return "".join([*plain, *tables])


def _pairs(table: Mapping[str, Any]) -> str:
    return "".join(f"{key} = {_value(value)}\n" for key, value in table.items())


def _value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_value(each)}' for key, each in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False)
