"""Carries out what the developer asks for on the page, as the command of that name.

Each is a process of its own, because some of them lead the plan, and must outlive the server.
"""

import os
import subprocess
import tempfile
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from orchestrator.model.mail import TEXT_LIMIT
from orchestrator.plan.layout import Layout, task_id
from orchestrator.plan.records import PlanRecords
from orchestrator.system.processes import own_command, spawn
from orchestrator.text import fenced, printable

Text = Annotated[str, Field(max_length=TEXT_LIMIT, pattern=r"^[^\x00]*$")]
_LONGEST_OUTCOME = 4000


class Place(BaseModel):
    path: Text
    line: int
    is_removed: bool
    code: Text


class Action(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Literal[
        "answer", "reply", "reopen", "comment", "accept", "retry", "skip", "drop", "run", "stop"
    ]
    subject: Annotated[str, Field(pattern=r"^(\w[\w.-]{0,200})?$")] = ""
    text: Text = ""
    place: Place | None = None


class Outcome(NamedTuple):
    is_done: bool
    said: str


def carry_out(layout: Layout, action: Action) -> Outcome:
    match action.name:
        case "run":
            return _command(layout, "run", "--detach")
        case "stop":
            return _command(layout, "stop")
        case "reply":
            return _command(layout, "reply", action.subject, "-", stdin=action.text)
        case "comment":
            # A task that an earlier comment has reopened takes further ones as instructions.
            task = PlanRecords(layout).state().tasks.get(task_id(action.subject))
            verb = "reopen" if task and task.phase == "done" else "answer"
            return _command(layout, verb, "--", action.subject, _comment(action))
        case "answer" | "reopen":
            return _command(layout, action.name, "--", action.subject, action.text)
    return _command(layout, action.name, "--", action.subject)


def _comment(action: Action) -> str:
    if not ((place := action.place) and action.text.strip()):
        return action.text
    line = f"the removed line {place.line}" if place.is_removed else f"line {place.line}"
    # The first sentence becomes the subject of the commit.
    return f"{action.text}\n\nThis is about {line} of {place.path}:\n\n{fenced(place.code[:500])}"


def _command(layout: Layout, verb: str, *arguments: str, stdin: str = "") -> Outcome:
    command = own_command("orchestrator", verb, f"--plan={layout.folder}", *arguments)
    # A pipe would break if the server ended first.
    with tempfile.TemporaryFile() as output:
        pipes = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
        process = spawn(command, layout.repo, os.environ, **pipes)
        process.communicate(stdin.encode())
        output.seek(0)
        said = printable(output.read().decode(errors="replace").strip()[-_LONGEST_OUTCOME:])
    return Outcome(process.returncode == 0, said or "Done.")
