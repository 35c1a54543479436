"""A command's short stay in a shared plan, on a host where no member keeps the records fresh."""

import atexit
from contextlib import suppress

import tenacity

from orchestrator.core.state import State
from orchestrator.hosts.link import Link
from orchestrator.hosts.remote import Remote
from orchestrator.hosts.service import deliver
from orchestrator.lead.desk import TROUBLE
from orchestrator.plan.records import Records
from orchestrator.system.git import Git, GitBusy


def keep_in_touch(records: Records) -> None:
    """From now until this process exits, which sends off what it has recorded or posted."""
    link = Link(records, offers=False)
    link.round()
    link.start()
    atexit.register(_last_round, link)


def complete_copy(records: Records, state: State) -> str:
    """Get the commits and the mail that `state` speaks of. Gives the ref of the plan's branch."""
    layout = records.layout
    remote = Remote(layout.remote or "", layout.name, layout.token)
    # A member of this host may be fetching too.
    retry, stop = tenacity.retry_if_exception_type(GitBusy), tenacity.stop_after_attempt(3)
    tenacity.Retrying(retry=retry, stop=stop, reraise=True)(remote.fetch, Git(layout.repo))
    if records.seat().elsewhere:
        deliver(layout, state.deliveries)
    return remote.their_branch


def _last_round(link: Link) -> None:
    with suppress(*TROUBLE):
        link.round()
