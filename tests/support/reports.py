"""Reads a project's report."""

import html
import re

from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.views.page.rendering import saved
from orchestrator.views.report import markdown

SECRETS = {"DEPLOY_TOKEN": "hunter2hunter2"}


def reports(project):
    """The Markdown, and the text of the page."""
    records = PlanRecords(Layout(project.folder))
    return markdown.report(records, SECRETS), text_of(saved(records, SECRETS))


def text_of(source):
    return html.unescape(re.sub(r"<[^>]*>", "", source))


def section(report, title):
    return report.partition(f"## {title}\n\n")[2].partition("\n\n")[0]
