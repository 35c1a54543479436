"""The form of a planner's answer, and the draft that is read from it."""

from collections.abc import Mapping

from pydantic import Field, ValidationError

from handoff.secrets import find_secret
from orchestrator.errors import CommandError
from orchestrator.model import Json
from orchestrator.settings.model import Table
from orchestrator.settings.values import Paths, Text
from orchestrator.text import one_line

MOST_TASKS = 100
ANSWER_LIMIT = 1024 * 1024
_PROBLEMS_SHOWN = 10


def _text(meaning: str) -> Json:
    return {"type": "string", "description": meaning}


def _texts(meaning: str) -> Json:
    return {"type": "array", "items": {"type": "string"}, "description": meaning}


def _table(**properties: Json) -> Json:
    # Some providers take a schema only if it requires every key, and allows no other.
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


_TASK = _table(
    id=_text("Lower-case letters, digits and single hyphens, such as due-dates."),
    title=_text("One line in the imperative. It becomes the subject of the task's commit."),
    brief=_text("What to build and how to test it, in Markdown."),
    needs=_texts("The ids of the tasks that must land first."),
    touches=_texts("The files, folders or patterns that it may change, from the root."),
    gates=_texts("Shell commands that fail now, and exit with 0 once the task is done."),
)
SCHEMA = _table(
    goal=_text("The whole goal, in a sentence or two."),
    tasks={"type": "array", "items": _TASK},
    scope=_texts("The files and folders that work on this goal may need to change."),
    questions=_texts("What only the developer can decide, each with what you assumed."),
)


class PlannedTask(Table):
    """It has no key that could choose an agent or relax a check. Its values are judged later."""

    id: str
    title: str = ""
    brief: Text
    needs: list[str] = Field(default=[])
    touches: list[str] = Field(default=[])
    gates: list[str] = Field(default=[])


class Draft(Table):
    goal: str = ""
    tasks: list[PlannedTask] = Field(max_length=MOST_TASKS)
    # These are the paths within which a lane could be granted wider `touches`.
    scope: Paths = Field(default=[])
    questions: list[str] = Field(default=[])


class Unreadable(CommandError):
    """The answer is no draft. The message has one line for each problem."""


def read_draft(answer: str, secrets: Mapping[str, str]) -> Draft:
    if len(answer.encode(errors="replace")) > ANSWER_LIMIT:
        raise Unreadable(f"the answer is over {ANSWER_LIMIT >> 20} MiB; write shorter briefs")
    try:
        draft = Draft.model_validate_json(answer.encode(errors="replace"))
    except ValidationError as error:
        details = error.errors()[:_PROBLEMS_SHOWN]
        named = ((".".join(map(str, each["loc"])) or "the answer", each["msg"]) for each in details)
        raise Unreadable("\n".join(one_line(f"{key}: {why}", 600) for key, why in named)) from None
    texts = [draft.goal, *draft.scope, *draft.questions]
    for task in draft.tasks:
        texts += [task.id, task.title, task.brief, *task.needs, *task.touches, *task.gates]
    # `swarm.toml` is often committed.
    if kind := next(filter(None, (find_secret(text, secrets) for text in texts)), None):
        raise Unreadable(f"the answer holds {kind}; say where that is kept, and not what it is")
    return draft
