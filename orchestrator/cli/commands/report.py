"""`report`."""

from typing import Annotated

import typer

from orchestrator.cli.shared import PlanOption, open_records, say
from orchestrator.plan.logins import secrets_of
from orchestrator.views.report import markdown, page

HtmlOption = Annotated[
    bool, typer.Option("--html", help="Print one self-contained page, with a timeline.")
]


def report(plan: PlanOption = None, as_html: HtmlOption = False) -> None:
    """Print the completion report, in Markdown or as a page."""
    records = open_records(plan, only_to_read=True)
    write = page.report if as_html else markdown.report
    say(write(records, secrets_of(records.layout)).rstrip())
