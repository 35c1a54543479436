"""Gives this repository's plan its parent's go-ahead, starts it, and prints its folder.

Started as `python -m orchestrator.app.child_process GO_AHEAD [no-wait]`.
"""

import os
import sys

from ledger import LedgerError
from orchestrator.app.orders import order
from orchestrator.app.starting import lead_detached, own_account, ready_plan
from orchestrator.core.facts import Fact
from orchestrator.errors import CommandError
from orchestrator.lead.roster import MemberOptions, is_led


def start(go_ahead: Fact, *, no_wait: bool) -> bytes:
    records, settings = ready_plan(None, may_share=False)
    state, fields = records.state(), go_ahead.model_dump(exclude=set(Fact.model_fields))
    if not state.done:
        if not state.go_ahead or state.go_ahead.model_dump(include=set(fields)) != fields:
            order(records, "go", go_ahead=fields)
        if not is_led(records):
            options = MemberOptions("claim", account=own_account(settings), no_wait=no_wait)
            lead_detached(records, options)
    return os.fsencode(records.layout.folder)


if __name__ == "__main__":
    try:
        os.write(1, start(Fact.parse(sys.argv[1]), no_wait="no-wait" in sys.argv[2:]))
    except (CommandError, LedgerError) as error:
        sys.exit(str(error))
