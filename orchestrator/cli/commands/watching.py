"""The commands that only read a plan: `status`, `logs`, `diff`, `report` and `audit`."""

from typing import Annotated

import typer
from typer import Option

from orchestrator.app.plans import open_records, task_named
from orchestrator.cli.shared import JsonOption, PlanOption, TaskArgument, complete_task, print_json
from orchestrator.errors import BadInput
from orchestrator.plan.logins import secrets_of
from orchestrator.text import say
from orchestrator.views.audit.checker import RULES, violations
from orchestrator.views.audit.gathering import gather
from orchestrator.views.diff import diff_of
from orchestrator.views.report import markdown
from orchestrator.views.status import show_status
from orchestrator.views.watch import work
from orchestrator.views.watch.display import Display, JsonLines

_VIOLATIONS_SHOWN = 10


def status(
    plan: PlanOption = None,
    as_json: JsonOption = False,
    watch: Annotated[bool, Option("--watch", "-w", help="Show the live board.")] = False,
) -> None:
    """Show the plan's tasks, lanes and accounts, and what needs you."""
    show_status(open_records(plan, only_to_read=True), as_json=as_json, watch=watch)


def logs(
    task: Annotated[
        str | None,
        typer.Argument(help="Show this task's agents at work.", autocompletion=complete_task),
    ] = None,
    plan: PlanOption = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing the news.")] = False,
    raw: Annotated[bool, Option("--raw", help="Leave the agents' events as JSON.")] = False,
    pane: Annotated[bool, Option("--pane", help="Follow it in a new Herdr pane.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what has happened, or the work of one task's agents."""
    records = open_records(plan, only_to_read=True)
    if task is None and (pane or raw):
        raise BadInput("--pane and --raw show one task; name it, as in `swarmlead logs TASK`")
    if task and as_json:
        raise BadInput("--json shows the whole plan; leave the task out, or use --raw")
    if task is None:
        work.show_history(records, JsonLines() if as_json else Display(), follow=follow)
    elif pane:
        name = task_named(records.state(), task).id
        say(f"following {name} in the pane {work.follow_in_pane(records.layout, name)}")
    else:
        work.show_work(records, task_named(records.state(), task), follow=follow, raw=raw)


def diff(task: TaskArgument, plan: PlanOption = None) -> None:
    """Show a task's change, and its evidence."""
    records = open_records(plan, only_to_read=True)
    state = records.state()
    say(diff_of(records, state, task_named(state, task), secrets_of(records.layout)))


def report(
    plan: PlanOption = None,
    as_html: Annotated[bool, Option("--html", help="Print the page of `web` as one file.")] = False,
) -> None:
    """Print the completion report, in Markdown or as a page."""
    records = open_records(plan, only_to_read=True)
    if as_html:
        from orchestrator.views.page.rendering import saved

        say(saved(records, secrets_of(records.layout)).rstrip())
    else:
        say(markdown.report(records, secrets_of(records.layout)).rstrip())


def audit(plan: PlanOption = None, as_json: JsonOption = False) -> int:
    """Check the plan's history against the guarantees. Changes nothing."""
    found = violations(gather(open_records(plan, only_to_read=True)))
    holds = not any(found.values())
    if as_json:
        rules = [{"rule": rule, "violations": lines} for rule, lines in found.items()]
        print_json({"ok": holds, "rules": rules})
    else:
        for rule, lines in found.items():
            shown, rest = lines[:_VIOLATIONS_SHOWN], lines[_VIOLATIONS_SHOWN:]
            more = [f"and {len(rest)} more"] if rest else []
            heading = f"{'FAILED' if lines else 'ok    '} {RULES[rule][1]}"
            say("\n         ".join([heading, *shown, *more]))
    return 0 if holds else 1
