"""Python values as TOML. The standard library only reads it."""

import json
import re
from collections.abc import Mapping

# TOML forbids DEL. The others are allowed, but a terminal or an editor would obey them.
_UNSEEN = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def toml_pairs(table: Mapping[str, object]) -> str:
    return "".join(f"{key} = {toml_value(value)}\n" for key, value in table.items())


def toml_value(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{key} = {toml_value(each)}" for key, each in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    quoted = json.dumps(value, ensure_ascii=False)
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)


def toml_prose(text: str) -> str:
    """A string whose lines stay lines, for a person to edit."""
    if "\n" not in text:
        return toml_value(text)
    escaped = "\n".join(toml_value(line)[1:-1] for line in text.split("\n"))
    # Only a quote that could help to close the string keeps its backslash.
    readable = re.sub(r'\\"(?!\\"|\Z)|(\\.)', lambda found: found[1] or '"', escaped)
    return f'"""\n{readable}"""'
