"""The kinds of value that `swarm.toml` has, each with the error for a wrong one."""

import math
import posixpath
import re
import shlex
from dataclasses import dataclass
from typing import Annotated, Literal, cast

from pydantic import AfterValidator, BeforeValidator, Field

from capacity import CapacityError, profile_name

DURATION = r"([0-9]+(?:\.[0-9]+)?) *(ms|s|m|h|d)"
SHARE = r"[0-9]+(\.[0-9]+)? ?%"
TASK_NAME = r"[a-z0-9]+(-[a-z0-9]+)*"
LONGEST_GATE = 20_000
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(DURATION, value.strip())
    if not found:
        raise ValueError('write a number and a unit, such as "90s", "30m" or "8h"')
    return float(found[1]) * _SECONDS_IN[found[2]]


def _text(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank; write something, or remove it")
    if "\0" in text:
        raise ValueError("it holds a NUL character; remove that")
    return text


def gate(command: str) -> str:
    if len(command) > LONGEST_GATE:
        raise ValueError(
            f"a gate may have {LONGEST_GATE} characters at most; move it into a script"
        )
    return command.strip()


def inside_repository(path: str) -> str:
    if path.startswith(("/", "~")) or posixpath.normpath(path).split("/")[0] == "..":
        raise ValueError(f"{path!r} is outside the repository; give a path from its root")
    return path


def profile(text: str) -> str:
    try:
        return profile_name(text)
    except CapacityError as error:
        raise ValueError(str(error)) from None


def _task_id(text: str) -> str:
    short = text.removeprefix("T-")
    if not re.fullmatch(TASK_NAME, short) or len(short) > 50:
        raise ValueError(
            f"{text[:60]!r} is no task id; use up to 50 lower-case letters, digits and single "
            'hyphens, such as "due-dates"'
        )
    return f"T-{short}"


def tolerance(value: object) -> float | str:
    if isinstance(value, str) and re.fullmatch(SHARE, value):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf:
        return value
    raise ValueError('write a number that is not negative, or a share such as "5%"')


def which_gates(value: object) -> bool | list[str]:
    gates = [value] if isinstance(value, str) else value
    if isinstance(gates, list) and all(isinstance(gate, str) for gate in gates):
        return [gate.strip() for gate in gates]
    if isinstance(value, bool):
        return value
    raise ValueError("write true for every gate, or list the gates that it holds for")


def test_command(value: object) -> str | Literal[False] | None:
    if isinstance(value, str):
        return gate(_text(value))
    if value is False or value is None:
        return value
    raise ValueError("write the command that runs the repository's tests, or false for none")


def review_table(value: object) -> object:
    if isinstance(value, bool):
        return {"enabled": value}
    if value == "lane":
        return {"lane": True}
    return {"command": value} if isinstance(value, str) else value


def sandbox_table(value: object) -> object:
    return {"enabled": value} if isinstance(value, bool) else value


def price_table(value: object) -> object:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return {"input": value, "output": value} if is_number else value


def models(value: object) -> str | dict[str, str] | None:
    names = value.values() if isinstance(value, dict) else [value]
    if value is None or all(isinstance(name, str) and _text(name) for name in names):
        return cast("str | dict[str, str] | None", value)
    raise ValueError("write a model's name, or a table with one for each agent")


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def listed_table(value: object) -> object:
    return [value] if isinstance(value, dict) else value


def words(value: object) -> object:
    try:
        return shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("a quote in it is not closed; close it, or list the words") from None


@dataclass(frozen=True)
class Form:
    pattern: str
    advice: str

    def check(self, text: str) -> str:
        if not re.fullmatch(self.pattern, text):
            raise ValueError(f"{text[:60]!r} will not do; use {self.advice}")
        return text


def matching(pattern: str, advice: str) -> AfterValidator:
    return AfterValidator(Form(pattern, advice).check)


one_or_many = BeforeValidator(_listed)

Text = Annotated[str, AfterValidator(_text)]
WithoutNul = Annotated[str, Field(pattern="^[^\0]*$")]
Texts = Annotated[list[Text], one_or_many]
Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=366 * 86400)]
Transport = Literal["headless", "interactive"]
Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
TaskId = Annotated[str, AfterValidator(_task_id)]
Paths = Annotated[list[Annotated[Text, AfterValidator(inside_repository)]], one_or_many]
AgentName = Annotated[str, matching(r"[A-Za-z0-9][\w-]{0,39}", "letters, digits, _ and -")]
Variable = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name")]
Revision = Annotated[str, matching(r"[^-\s\0][^\s\0]*", "a name that git would take")]
PlanName = Annotated[
    str,
    matching(
        r"(?=.{1,60}$)[A-Za-z0-9]+([_-][A-Za-z0-9]+){0,4}",
        'one to five words of ASCII letters and digits joined by _ or -, such as "todo_api"',
    ),
]
