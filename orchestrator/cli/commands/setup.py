"""The commands for getting started: a rehearsal, the first settings, and their checks."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.app import checking, testing
from orchestrator.app.caller import refuse_in_lane
from orchestrator.cli.shared import JsonOption, PlanOption, print_json
from orchestrator.drafting.doctor import diagnose
from orchestrator.drafting.init import FirstSettings
from orchestrator.lead.delivery import desktop
from orchestrator.plan.layout import repository_root
from orchestrator.rehearsal import run as rehearsal
from orchestrator.settings.schema import settings_schema
from orchestrator.text import say


def rehearse(
    folder: Annotated[
        Path | None,
        Option(
            "--dir", help="Keep the project here, with analysis_results/rehearsal.json in its plan."
        ),
    ] = None,
    pool: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Use this swarm.toml's accounts, two at least, and spend their quota.",
        ),
    ] = None,
    in_panes: Annotated[bool, Option("--herdr", help="Run it in Herdr panes.")] = False,
) -> int:
    """Show a whole run, with a handoff, a handover and a takeover. A failure keeps its project."""
    os.environ[desktop.OFF] = "1"
    return 0 if rehearsal.rehearse(folder, pool, in_panes=in_panes) else 1


def init(
    source: Annotated[
        Path | None,
        Option("--from", metavar="PLAN.md", help="Take the tasks from a task list."),
    ] = None,
    gate: Annotated[
        str | None,
        Option(metavar="COMMAND", help="A gate for each task that names none."),
    ] = None,
    to_stdout: Annotated[bool, Option("--print", help="Only print the file.")] = False,
) -> None:
    """Write a first swarm.toml with your logins and tests. It never replaces one."""
    refuse_in_lane("init")
    settings = FirstSettings(repository_root(), source, gate, to_write=not to_stdout)
    if to_stdout:
        # TOML is UTF-8 in any locale.
        sys.stdout.buffer.write(settings.content)
        return
    settings.write()
    say(f"Wrote {os.path.relpath(settings.path)}.")
    for line in settings.summary():
        say(f"  {line}")
    say("Next:")
    for number, step in enumerate(settings.next_steps(), 1):
        say(f"  {number}. {step}".replace("\n", "\n     "))


def check(
    plan: PlanOption = None,
    trying: Annotated[
        bool, Option("--try", help="Also run setup and the checks on the base.")
    ] = False,
) -> int:
    """Check swarm.toml, and show its tasks, lanes and needs."""
    return 0 if checking.check(plan, trying=trying) else 1


def test(
    revision: Annotated[str, Argument(help="The branch or commit to test.")] = "HEAD",
    plan: PlanOption = None,
) -> int:
    """Run the tests on a commit, by default HEAD. Exits 1 if they are worse than on the base."""
    return 0 if testing.compare_tests(plan, revision) else 1


def doctor(as_json: JsonOption = False) -> int:
    """Check the agents and accounts, and say how to fix them. Exits 1 on a problem."""
    findings = diagnose()
    healthy = all(each.state != "problem" for each in findings)
    if as_json:
        print_json({"ok": healthy, "checks": [each._asdict() for each in findings]})
    else:
        for each in findings:
            say(f"{each.state:<8}{each.subject}: {each.detail}".replace("\n", "\n" + " " * 8))
            if each.fix:
                say(f"{'':<8}fix: {each.fix}")
    return 0 if healthy else 1


def schema() -> None:
    """Print the JSON Schema of swarm.toml."""
    print_json(settings_schema())
