"""Gives a host the commits and the mail that it needs beside the records."""

import tenacity

from orchestrator.cluster.remote import Remote
from orchestrator.core.state import Delivery, State
from orchestrator.mail.mailbox import Mailbox
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.system.git import Git, GitBusy


def complete_copy(records: PlanRecords, state: State) -> str:
    """Get the commits and the mail that `state` names, and return the ref of the plan's branch."""
    layout = records.layout
    remote = Remote(layout.remote or "", layout.name, layout.token)
    # A member of this host may be fetching too.
    retry, stop = tenacity.retry_if_exception_type(GitBusy), tenacity.stop_after_attempt(3)
    tenacity.Retrying(retry=retry, stop=stop, reraise=True)(remote.fetch, Git(layout.repo))
    if records.lead_status().elsewhere:
        deliver(layout, state.deliveries)
    return remote.their_branch


def deliver(layout: Layout, deliveries: list[Delivery]) -> None:
    """Put mail in this host's mailboxes. Every host has all of it, as any may get a task."""
    for delivery in deliveries:
        Mailbox(layout.mail, delivery.mailbox).deliver(delivery.order, delivery.mail)
