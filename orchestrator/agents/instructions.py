"""Finds a repository's instructions and skills, for an agent that does not load them itself.

An agent's program loads them together with settings and hooks, which a lane must not get.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.agents.kind import AgentKind
from orchestrator.agents.registry import built_in_kinds

_LONGEST_TEXT = 32_000
_MOST_SKILLS = 100
_DESCRIPTION = re.compile(r"\A---\n(?:.*\n)*?description:[ \t]*[>|]?[-+]?(.*(?:\n[ \t].*)*)")


class Instructions(NamedTuple):
    path: str
    text: str
    is_whole: bool


def instructions_for(kind: AgentKind, worktree: Path) -> Instructions | None:
    """Return the instructions at the root: the agent's own, or else those for any other."""
    has_own = any((worktree / name).is_file() for name in kind.instruction_files)
    if kind.loads_those_of_others or (kind.loads_instructions and has_own):
        return None
    others = (name for each in built_in_kinds() for name in each.instruction_files)
    for name in (*kind.instruction_files, "AGENTS.md", *others):
        if text := _read(worktree, name):
            return Instructions(name, text[:_LONGEST_TEXT], len(text) <= _LONGEST_TEXT)
    return None


def skills(worktree: Path) -> list[tuple[str, str]]:
    """Return the file and the description of each skill. One that is linked twice counts once."""
    found = {os.path.realpath(path): path for path in reversed(list(_skill_files(worktree)))}
    names = sorted(str(path.relative_to(worktree)) for path in found.values())[:_MOST_SKILLS]
    described = ((name, _DESCRIPTION.match(_read(worktree, name))) for name in names)
    return [(name, " ".join(match[1].split()).strip("\"'")) for name, match in described if match]


def _skill_files(worktree: Path) -> Iterator[Path]:
    for folder in (".agents/skills", *filter(None, (each.skills for each in built_in_kinds()))):
        yield from (worktree / folder).glob("*/SKILL.md")


def _read(worktree: Path, name: str) -> str:
    # The lead reads this outside the sandbox, so a link must not lead it to a credential.
    file = Path(os.path.realpath(worktree / name))
    if not (file.is_relative_to(os.path.realpath(worktree)) and os.path.isfile(file)):
        return ""
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as opened:
            return opened.read(_LONGEST_TEXT + 1).strip()
    except OSError:
        return ""
