"""Reads a lane's request to adjust the plan. `plan/adjusting.py` decides about it."""

import re

from orchestrator.core import facts
from orchestrator.core.additions import Addition, Origin
from orchestrator.core.reports import without_capacity_line
from orchestrator.text import one_line, printable

_ORIGINS: dict[str, Origin] = {"split": "split", "follow-up": "follow_up"}
_FIELD = re.compile(r"(touches|gate): *(.*)")


def read_request(text: str, launch: facts.Launch, letter: str) -> facts.Requested | None:
    first, *rest = printable(without_capacity_line(text)).split("\n")
    word, colon, subject = first.partition(":")
    asked = facts.Requested(letter=letter, kind="widen", task=launch.task, by=launch.address)
    if colon and word == "touches":
        return asked.model_copy(update={"paths": _paths([subject])})
    if not (colon and word in _ORIGINS):
        return None
    fields = [found for line in rest if (found := _FIELD.fullmatch(line.strip()))]
    addition = Addition(
        id=f"{launch.task[:40].rstrip('-')}-{'part' if word == 'split' else word}",
        origin=_ORIGINS[word],
        title=one_line(subject, 72),
        brief="\n".join(line for line in rest if not _FIELD.fullmatch(line.strip())).strip(),
        touches=_paths([each[2] for each in fields if each[1] == "touches"]),
        gates=tuple(each[2] for each in fields if each[1] == "gate"),
        of=launch.task,
    )
    return asked.model_copy(update={"kind": "add", "addition": addition})


def _paths(lines: list[str]) -> tuple[str, ...]:
    names = (name.strip(" `") for line in lines for name in line.split(","))
    return tuple(dict.fromkeys(filter(None, names)))
