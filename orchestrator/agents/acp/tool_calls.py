"""Follows an ACP agent's tool calls, and decides which of them `swarm.toml` grants."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from acp.schema import ToolCallStart, ToolCallUpdate

from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.fields import table, text
from orchestrator.system.sandbox.kinds import Policy

_CHANGING, _READING = ("edit", "delete", "move"), ("read", "search")
# Not every agent lists as a location each path that its tool was given.
_PATH_ARGUMENTS = ("path", "paths", "filePath", "filepath", "file_path", "fileName")

_MOST_LINKS = 40


@dataclass
class ToolCall:
    """What is known of one call. Each message about it gives only some of its fields."""

    kind: str = "other"
    titles: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    output: str = ""
    status: str = "pending"

    def update(self, news: ToolCallStart | ToolCallUpdate) -> None:
        self.kind, self.status = news.kind or self.kind, news.status or self.status
        self.titles += [
            each for each in (news.name, news.title) if each and each not in self.titles
        ]
        content = news.content or []
        named = [location.path for location in news.locations or ()]
        named += [part.path for part in content if part.type == "diff"]
        for given in map(table(news.raw_input).get, _PATH_ARGUMENTS):
            named += map(text, given if isinstance(given, list) else [given])
        self.paths = list(dict.fromkeys([*self.paths, *filter(None, named)]))
        blocks = (part.content for part in content if part.type == "content")
        said = "\n".join(block.text for block in blocks if block.type == "text")
        self.output = said or text(table(news.raw_output).get("message")) or self.output

    @property
    def is_over(self) -> bool:
        return self.status in ("completed", "failed")

    @property
    def target(self) -> str:
        is_about_files = self.kind in (*_CHANGING, *_READING)
        return next(iter(self.paths if is_about_files and self.paths else self.titles[-1:]), "")


def is_granted(call: ToolCall, setup: AgentSetup, files: Policy) -> bool:
    """`files` says what the agent's commands may read and write. Its tools get no more."""
    if setup.bypass:
        return True
    if any("\0" in path for path in call.paths):
        return False
    named = [setup.worktree / os.path.expanduser(path) for path in call.paths]
    # Some tools drop `..` before they follow links.
    named += [Path(os.path.normpath(path)) for path in named]
    if call.kind == "search":
        # Given a file or a name that does not exist, some search the whole folder around it.
        targets = [*named, *filter(None, map(_resolved, named))]
        named += [path.parent for path in targets if not os.path.isdir(path)]
    paths = list(map(_resolved, named))
    access = {files.access(path) if path else "hide" for path in paths}
    if call.kind in _CHANGING:
        return access == {"write"}
    if call.kind in _READING:
        return "hide" not in access and not _holds_hidden(filter(None, paths), setup, files)
    # A command is confined by the sandbox, whatever it says.
    if call.kind in ("execute", "think") or (call.kind == "fetch" and setup.has_network):
        return True
    # Only the first title is the tool's name. Later ones may hold the model's own words.
    return any(fnmatchcase(title, entry) for title in call.titles[:1] for entry in setup.allow)


def _holds_hidden(folders: Iterable[Path], setup: AgentSetup, files: Policy) -> bool:
    """A tool runs in the agent's process, which can read its login, and may search a whole tree."""
    worktree = os.path.realpath(setup.worktree)
    # What is hidden in the worktree is hidden from that process too.
    hidden = [Path(each) for each in ("/proc", *files.having("hide"))]
    outside = [path for path in hidden if not path.is_relative_to(worktree)]
    return any(path.is_relative_to(folder) for folder in folders for path in outside)


def _resolved(path: Path) -> Path | None:
    """Follow its links. Those of /proc lead elsewhere for the agent, and show its variables."""
    found, rest, links = Path("/"), list(path.parts), 0
    while rest:
        found = Path(os.path.normpath(found / rest.pop(0)))
        if found.parts[1:2] == ("proc",) or links > _MOST_LINKS:
            return None
        if os.path.islink(found):
            found, rest, links = found.parent, [*found.readlink().parts, *rest], links + 1
    return found
