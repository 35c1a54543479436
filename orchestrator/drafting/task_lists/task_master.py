"""Reads the `tasks.json` of Task Master, with or without tags."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from orchestrator.drafting.task_lists.listing import Entry, Listing
from orchestrator.drafting.task_lists.source import MOST_TASKS, Source, read_text
from orchestrator.errors import BadInput
from orchestrator.text import listed, one_line

# `review` is finished work that waits for a person.
_FINISHED = ("done", "completed", "review")
_CANCELLED = ("cancelled", "canceled")


def _text(value: object) -> object:
    """Take what models write there: nothing, or a list of lines."""
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        value = "\n".join(value)
    # JSON can spell characters that no settings file may hold.
    return re.sub("[\0\ud800-\udfff]", "", value) if isinstance(value, str) else value or ""


_Text = Annotated[str, BeforeValidator(_text)]
_or_empty = BeforeValidator(lambda value: value or [])


class _Task(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: _Text = Field(min_length=1)
    title: _Text = Field(min_length=1)
    description: _Text = ""
    details: _Text = ""
    test_strategy: _Text = Field("", alias="testStrategy")
    status: _Text = ""
    dependencies: Annotated[list[_Text], _or_empty] = []
    subtasks: Annotated[list["_Task"], _or_empty] = []

    @property
    def state(self) -> str:
        return self.status.strip().lower()


def read(source: Source) -> Listing | None:
    if source.path.suffix.lower() != ".json" and not re.match(r'\s*\{\s*"', source.text):
        return None
    listing = Listing(tool="Task Master")
    tasks = _tasks(source, _chosen_tag(source, listing))
    held = _held(tasks)
    cancelled = [each.id for each in tasks if each.state in _CANCELLED]
    known = {each.id for each in tasks}
    for task in tasks:
        if task.state in _FINISHED:
            listing.add_done(task.id)
        elif task.state in _CANCELLED or task.id in held:
            listing.labels.setdefault(task.id, [])
        else:
            entry = Entry(task.id, task.title, _brief(task))
            entry.depends_on = [e if e in known else _owner(e) for e in task.dependencies]
            # A subtask may wait for one of another task. Two tasks may do so in both directions.
            inner = (name for each in task.subtasks for name in each.dependencies if "." in name)
            entry.after = tuple(e for name in inner for e in listing.labels.get(_owner(name), ()))
            listing.add(entry)
    if cancelled:
        listing.left_out.append(f"cancelled: {listed(cancelled)}")
    if held:
        names = listed(each.id for each in tasks if each.id in held)
        listing.left_out.append(f"deferred, or waiting for a deferred task: {names}")
    return listing


def _owner(name: str) -> str:
    """Return the id of the task that holds a subtask such as `4.2`."""
    return name.partition(".")[0]


def _chosen_tag(source: Source, listing: Listing) -> dict[str, Any]:
    try:
        document = json.loads(source.text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        problem = f"it is not valid JSON ({error.msg}); correct it"
        raise BadInput(f"{source.path}:{error.lineno}: {problem}") from None
    members = document.items() if isinstance(document, dict) else ()
    tags = {name: each for name, each in members if _has_tasks(each)}
    if _has_tasks(document):
        tags.setdefault("master", document)
    if not tags:
        problem = "is JSON, but has no `tasks` as Task Master writes them"
        raise BadInput(f"{source.path} {problem}; use `{source.plan_command}`")
    filled = [name for name, each in tags.items() if each["tasks"]] or list(tags)
    wanted = (_current_tag(source), "master", *(filled if len(filled) == 1 else ()))
    name = next((each for each in wanted if each in filled), None)
    advice = "choose one with `task-master use-tag`"
    if name is None:
        raise BadInput(f"{source.path} has the tags {listed(filled)}; {advice}")
    if others := [each for each in filled if each != name]:
        listing.left_out.append(f"tags other than {one_line(name)}: {listed(others)}; {advice}")
    chosen: dict[str, Any] = tags[name]
    about = chosen.get("metadata") or chosen.get("meta")
    goal = _text(about.get("description")) if isinstance(about, dict) else ""
    # Task Master describes each tag by itself, in words that say nothing.
    if isinstance(goal, str) and not re.match(r"Tasks for \S+ context|Tag created on", goal):
        listing.goal = goal.strip()
    return chosen


def _has_tasks(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("tasks"), list)


def _current_tag(source: Source) -> str | None:
    """Return the tag that Task Master has noted in `.taskmaster/state.json`."""
    state = source.path.absolute().parent.parent / "state.json"
    with suppress(OSError, BadInput, ValueError, AttributeError):
        if state.parent.name == ".taskmaster" and state.is_file() and not state.is_symlink():
            return str(json.loads(read_text(state)).get("currentTag"))
    return None


def _tasks(source: Source, tag: dict[str, Any]) -> list[_Task]:
    if len(tag["tasks"]) > MOST_TASKS:
        raise source.too_large(f"{MOST_TASKS:,} tasks")
    tasks = []
    for number, each in enumerate(tag["tasks"], 1):
        try:
            tasks.append(_Task.model_validate(each))
        except ValidationError as error:
            detail = error.errors()[0]
            key = one_line(".".join(map(str, detail["loc"])))
            problem = f"`{key}`: {detail['msg']}" if key else "it is no object"
            raise BadInput(f"{source.path}: task {number} of the list: {problem}") from None
    return tasks


def _held(tasks: list[_Task]) -> set[str]:
    """Return the deferred tasks, and the open ones that Task Master would not start before them."""
    waiting: dict[str, list[str]] = {}
    for task in tasks:
        for name in task.dependencies if task.state not in (*_FINISHED, *_CANCELLED) else ():
            waiting.setdefault(_owner(name), []).append(task.id)
    held, pending = set(), [each.id for each in tasks if each.state == "deferred"]
    while pending:
        held.add(name := pending.pop())
        pending += waiting.pop(name, [])
    return held


def _brief(task: _Task) -> str:
    parts = [f"Task {task.id}: {task.title}", *_body(task)]
    for each in task.subtasks:
        name = each.id if "." in each.id else f"{task.id}.{each.id}"
        if each.state in (*_FINISHED, *_CANCELLED, "deferred"):
            parts.append(f"Subtask {name} is not to do ({each.state}): {each.title}")
        else:
            parts += [f"Subtask {name}: {each.title}", *_body(each)]
    return "\n\n".join(parts)


def _body(task: _Task) -> list[str]:
    tests = task.test_strategy.strip() and f"Test strategy: {task.test_strategy}"
    return [each.strip() for each in (task.description, task.details, tests) if each.strip()]
