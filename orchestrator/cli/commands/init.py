"""`init`: writes a first `swarm.toml`, or prints it."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.caller import refuse_in_lane
from orchestrator.cli.shared import say, warn
from orchestrator.drafting.init import FirstSettings, refuse_existing
from orchestrator.plan.locate import repository_root
from orchestrator.settings.file import SETTINGS_NAME


def init(
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="PLAN.md", help="Take the tasks from a markdown list."),
    ] = None,
    gate: Annotated[
        str | None,
        typer.Option("--gate", metavar="COMMAND", help="Use this, and not the test command."),
    ] = None,
    to_stdout: Annotated[
        bool, typer.Option("--print", help="Print the file, and write nothing.")
    ] = False,
) -> None:
    """Write a first swarm.toml with your logins and your tests."""
    refuse_in_lane("init")
    repo = repository_root()
    path = repo / SETTINGS_NAME
    if os.path.lexists(path) and not to_stdout:
        refuse_existing(path)
    settings = FirstSettings(repo, source, gate, warn)
    if to_stdout:
        # TOML is UTF-8 in any locale.
        sys.stdout.buffer.write(settings.content)
        return
    settings.write(path)
    say(f"Wrote {os.path.relpath(path)}.")
    for line in settings.summary():
        say(f"  {line}")
    say("Next:")
    for number, step in enumerate(settings.next_steps(), 1):
        say(f"  {number}. {step}".replace("\n", "\n     "))
