"""Writing a whole `swarm.toml`, without comments."""

from collections.abc import Mapping
from typing import Any

from orchestrator.settings.toml_values import toml_pairs


def dumps(document: Mapping[str, Any]) -> str:
    plain, tables = [], []
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            tables += [f"\n[[{key}]]\n{toml_pairs(entry)}" for entry in value]
        elif key == "agents":
            tables += [f"\n[agents.{name}]\n{toml_pairs(entry)}" for name, entry in value.items()]
        else:
            plain.append(toml_pairs({key: value}))
    return "".join([*plain, *tables])
