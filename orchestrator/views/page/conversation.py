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
from orchestrator.system.files import file_stamp
from orchestrator.views.report.sources import Sources
from orchestrator.views.watch.output import Entry, OutputReader, without_colours

_BYTES_A_TURN, _LONGEST_TURN = 4096, 4000


class Turn(NamedTuple):
    kind: Literal["words", "call", "output"]
    text: str
    tool: str = ""


def turns(sources: Sources, launch: facts.Launch, most: int) -> list[Turn]:
    path = LaneFolder(sources.layout.lane_folder(launch.number, launch.task)).output
    agent = account_named(launch.account).agent
    declared = sources.plan.settings.agent(agent).declared
    found = _read(path, file_stamp(path), agent, declared, most)
    return [Turn(each.kind, _shown(sources, each.text), sources.scrub(each.tool)) for each in found]


def _shown(sources: Sources, text: str) -> str:
    # It is cut afterwards, because half of a secret would not be recognised.
    text = sources.scrub(without_colours(text)).strip("\n")
    return text if len(text) <= _LONGEST_TURN else f"…{text[-_LONGEST_TURN:]}"


@lru_cache(64)
def _read(path: Path, stamp: object, agent: str, declared: Declared, most: int) -> list[Turn]:
    reader = OutputReader(path, kind_named(agent, declared), max(most, 16) * _BYTES_A_TURN)
    found: list[Turn] = []
    for kind, group in groupby(map(_turn, reader.entries(ended=True)), lambda turn: turn.kind):
        alike = list(group)
        found += [Turn(kind, "\n".join(t.text for t in alike))] if kind == "words" else alike
    return [turn for turn in found if turn.tool or turn.text.strip()][-most:]


def _turn(entry: Entry) -> Turn:
    if isinstance(entry, ToolCall):
        return Turn("call", entry.subject, entry.tool)
    return Turn("output", entry.text) if isinstance(entry, ToolOutput) else Turn("words", entry)
