"""Running this process as a member of a plan's succession."""

from orchestrator.core.facts import ReleaseReason
from orchestrator.herdr.own_pane import entered
from orchestrator.lead.succession.member import Member
from orchestrator.lead.succession.roster import MemberOptions
from orchestrator.plan.records import PlanRecords
from orchestrator.views.watch.display import Display, Silence


def run_member(records: PlanRecords, options: MemberOptions, display: Display) -> ReleaseReason:
    """Lead or stand by in the foreground, until the plan has a result."""
    with entered() as pane, display:
        return Member(records, options, display, own_pane=pane).run()


def lead_to_pause(records: PlanRecords) -> None:
    """Become the lead only to stop the lanes and pause the plan."""
    Member(records, MemberOptions("claim"), Silence(), stopping=True).run()
