"""`report`."""

from capacity.ak import Ak
from orchestrator.cli.shared import PlanOption, open_records, say
from orchestrator.plan.logins import Logins
from orchestrator.plan.snapshot import Snapshot
from orchestrator.report import markdown


def report(plan: PlanOption = None) -> None:
    """Print the completion report, in Markdown."""
    records = open_records(plan, only_to_read=True)
    secrets = Logins(Snapshot.load(records.layout).settings, Ak()).secrets()
    say(markdown.report(records, secrets).rstrip())
