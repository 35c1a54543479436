"""`logs`."""

import codecs
import os
import time
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import narration
from orchestrator.cli.shared import PlanOption, open_records, say, task_named
from orchestrator.core import facts
from orchestrator.errors import BadInput
from orchestrator.herdr.client import Herdr
from orchestrator.herdr.panes import open_pane, run_in
from orchestrator.lane.folder import LaneFolder
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import Records
from orchestrator.system.files import tail
from orchestrator.system.processes import own_command
from orchestrator.text import printable

_LAST_BYTES = 256 * 1024
_FOLLOW_PAUSE = 0.25


def logs(
    task: Annotated[str | None, typer.Argument(help="Show this task's agents' output.")] = None,
    plan: PlanOption = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the task is closed.")
    ] = False,
    pane: Annotated[bool, typer.Option("--pane", help="Follow it in a new Herdr pane.")] = False,
) -> None:
    """Show what has happened, or what one task's agents printed."""
    records = open_records(plan, only_to_read=True)
    if task is None:
        if follow or pane:
            raise BadInput("name the task to follow; `swarmlead run` follows the whole plan")
        for text in filter(None, map(narration.line, records.history())):
            say(text)
        if own := tail(records.layout.log_file).strip():
            say(f"\nThe end of {records.layout.log_file}:\n{own}")
        return
    known = task_named(records.state(), task)
    if pane:
        _follow_in_pane(records.layout, known.id)
    else:
        _show_output(records, known.id, follow and not known.closed)


def _show_output(records: Records, task: str, follow: bool) -> None:
    seen, output = 0, None
    while True:
        news = records.history(seen)
        seen += len(news)
        for fact in news:
            if isinstance(fact, facts.Launch) and fact.task == task:
                if output:
                    output.print_news()
                path = LaneFolder(records.layout.lane_folder(fact.number, task)).output
                say(f"\n== attempt {fact.attempt} on {fact.account}: {path}")
                output = _Output(path)
        if any(isinstance(fact, facts.Landed | facts.Amended | facts.End) for fact in news):
            known = records.state().tasks.get(task)
            follow = follow and known is not None and not known.closed
        if output:
            output.print_news()
        if not follow:
            return
        time.sleep(_FOLLOW_PAUSE)


class _Output:
    def __init__(self, path: Path) -> None:
        self._path, self._position = path, 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def print_news(self) -> None:
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            # A file that has shrunk has been rotated.
            file.seek(max(self._position if self._position <= size else 0, size - _LAST_BYTES))
            print(printable(self._decoder.decode(file.read(_LAST_BYTES))), end="", flush=True)
            self._position = file.tell()


def _follow_in_pane(layout: Layout, task: str) -> None:
    herdr = Herdr.from_env(os.environ)
    if herdr is None:
        raise BadInput("--pane needs a Herdr pane; run it in one, or use --follow")
    ticket = layout.tickets / os.urandom(6).hex()
    pane = open_pane(herdr, os.environ["HERDR_PANE_ID"], layout.repo, f"{task[2:]} log", ticket)
    command = own_command("orchestrator", "logs", task, "--follow", "--plan", str(layout.folder))
    run_in(herdr, pane, command, os.environ, ticket)
    say(f"following {task} in the pane {pane.id}")
