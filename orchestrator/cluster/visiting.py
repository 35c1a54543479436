"""Syncs a shared plan for the length of one command, on a host where no member does that."""

import atexit
from contextlib import suppress

from orchestrator.cluster.store_sync import StoreSync
from orchestrator.lead.errors import EXPECTED_ERRORS
from orchestrator.plan.records import PlanRecords


def keep_in_touch(records: PlanRecords) -> None:
    """Sync with the store until this process exits, and once more as it does."""
    link = StoreSync(records)
    link.round()
    link.start(offers=False)
    atexit.register(_last_round, link)


def _last_round(link: StoreSync) -> None:
    with suppress(*EXPECTED_ERRORS):
        link.round()
