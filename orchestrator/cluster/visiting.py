"""A command's short stay in a shared plan, on a host where no member keeps the records fresh."""

import atexit
from contextlib import suppress

from orchestrator.cluster.store_sync import StoreSync
from orchestrator.lead.errors import EXPECTED_ERRORS
from orchestrator.plan.records import PlanRecords


def keep_in_touch(records: PlanRecords) -> None:
    """From now until this process exits, which sends off what it has recorded or posted."""
    link = StoreSync(records)
    link.round()
    link.start(offers=False)
    atexit.register(_last_round, link)


def _last_round(link: StoreSync) -> None:
    with suppress(*EXPECTED_ERRORS):
        link.round()
