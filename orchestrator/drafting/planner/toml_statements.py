"""Cuts valid TOML into its statements, so that an edit leaves every other byte as it is."""

import re
from collections.abc import Iterator

# Strings and comments are matched only so that the brackets and line ends in them are not.
_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|[][{}\n]''', re.S
)
_DEPTH = {"[": 1, "{": 1, "]": -1, "}": -1}


def sections(text: str) -> list[list[str]]:
    """Return the statements of the top level, and then those of each table, its header first."""
    found: list[list[str]] = [[]]
    for statement in _statements(text):
        if statement.lstrip().startswith("["):
            found.append([])
        found[-1].append(statement)
    return found


def is_remark(statement: str) -> bool:
    """Return whether it is a comment or a blank line."""
    return statement.lstrip()[:1] in ("", "#")


def _statements(text: str) -> Iterator[str]:
    start = depth = 0
    for token in _TOKEN.finditer(text):
        depth += _DEPTH.get(token[0], 0)
        if token[0] == "\n" and depth == 0:
            yield text[start : token.end()]
            start = token.end()
    if text[start:]:
        yield text[start:]
