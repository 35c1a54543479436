"""The arguments and options that several commands take."""

import json
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.text import printable


def complete_task() -> list[str]:
    from orchestrator.app.plans import task_ids

    return [printable(name.removeprefix("T-")) for name in task_ids()]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


PlanOption = Annotated[
    Path | None, typer.Option("--plan", metavar="FOLDER", help="The plan's folder.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TaskArgument = Annotated[str, typer.Argument(help="The task's id.", autocompletion=complete_task)]
