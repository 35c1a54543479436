"""Reads the end of a lane's output as the turns of a conversation."""

from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from orchestrator.agents.kind import ToolCall, ToolOutput
from orchestrator.agents.registry import Declared, kind_named
from orchestrator.core import facts
from orchestrator.core.rules import account_named
from orchestrator.keeper.folder import LaneFolder
from orchestrator.views.report.sources import Sources
from orchestrator.views.watch.output import Entry, OutputReader, without_colours

_BYTES_A_TURN, _MOST_BYTES, _LONGEST_TURN = 4096, 2**22, 4000


class Turn(NamedTuple):
    kind: Literal["words", "call", "output"]
    text: str
    tool: str = ""


def turns(sources: Sources, launch: facts.Launch, most: int) -> list[Turn]:
    path = LaneFolder(sources.layout.lane_folder(launch.number, launch.task)).output
    agent = account_named(launch.account).agent
    declared = sources.plan.settings.agent(agent).declared
    found = _read(path, path.stat().st_size if path.exists() else 0, agent, declared, most)
    return [Turn(each.kind, _shown(sources, each.text), sources.scrub(each.tool)) for each in found]


def _shown(sources: Sources, text: str) -> str:
    # It is cut afterwards, because half of a secret would not be recognised.
    text = sources.scrub(without_colours(text)).strip("\n")
    return text if len(text) <= _LONGEST_TURN else f"…{text[-_LONGEST_TURN:]}"


@lru_cache(64)
def _read(path: Path, size: int, agent: str, declared: Declared, most: int) -> list[Turn]:
    kind, limit = kind_named(agent, declared), max(most, 16) * _BYTES_A_TURN
    while True:
        found = _grouped(OutputReader(path, kind, limit).entries(ended=True))
        # One event can be larger than all the rest.
        if not (kind.transcribe and len(found) < most and limit < min(size, _MOST_BYTES)):
            return found[-most:]
        limit *= 4


def _grouped(entries: list[Entry]) -> list[Turn]:
    found: list[Turn] = []
    for kind, group in groupby(map(_turn, entries), lambda turn: turn.kind):
        alike = list(group)
        found += [Turn(kind, "\n".join(t.text for t in alike))] if kind == "words" else alike
    return [turn for turn in found if turn.tool or turn.text.strip()]


def _turn(entry: Entry) -> Turn:
    if isinstance(entry, ToolCall):
        return Turn("call", entry.subject, entry.tool)
    return Turn("output", entry.text) if isinstance(entry, ToolOutput) else Turn("words", entry)
