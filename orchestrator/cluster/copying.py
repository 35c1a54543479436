"""What a host needs beside the records, and can get without the store."""

import tenacity

from orchestrator.cluster.remote import Remote
from orchestrator.core.state import Delivery, State
from orchestrator.mail.mailbox import Mailbox
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.system.git import Git, GitBusy


def complete_copy(records: PlanRecords, state: State) -> str:
    """Get the commits and the mail that `state` speaks of. Gives the ref of the plan's branch."""
    layout = records.layout
    remote = Remote(layout.remote or "", layout.name, layout.token)
    # A member of this host may be fetching too.
    retry, stop = tenacity.retry_if_exception_type(GitBusy), tenacity.stop_after_attempt(3)
    tenacity.Retrying(retry=retry, stop=stop, reraise=True)(remote.fetch, Git(layout.repo))
    if records.lead_status().elsewhere:
        deliver(layout, state.deliveries)
    return remote.their_branch


def deliver(layout: Layout, deliveries: list[Delivery]) -> None:
    """Every host keeps all the mail, as any may get the task or the lead."""
    for delivery in deliveries:
        Mailbox(layout.mail, delivery.mailbox).deliver(delivery.order, delivery.mail)
