"""A command's short stay in a shared plan, on a host where no member keeps the records fresh."""

import atexit
from contextlib import suppress

from orchestrator.hosts.link import Link
from orchestrator.lead.desk import TROUBLE
from orchestrator.plan.records import Records


def keep_in_touch(records: Records) -> None:
    """From now until this process exits, which sends off what it has recorded or posted."""
    link = Link(records)
    link.round()
    link.start(offers=False)
    atexit.register(_last_round, link)


def _last_round(link: Link) -> None:
    with suppress(*TROUBLE):
        link.round()
