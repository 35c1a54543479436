"""A member that another process has started, such as a deputy.

It is started as `python -m orchestrator.app.member_process PLAN OPTIONS`.
"""

import json
import sys
from pathlib import Path

from ledger import LedgerError
from orchestrator.app.membership import serve
from orchestrator.errors import CommandError
from orchestrator.herdr.own_pane import entered
from orchestrator.lead.roster import MemberOptions
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.views.watch.display import Display

if __name__ == "__main__":
    try:
        records = PlanRecords(Layout(Path(sys.argv[1])))
        options = MemberOptions(*json.loads(sys.argv[2]))
        with entered() as pane:
            serve(records, options, Display() if pane else None, pane, deputy=options.how is None)
    except (CommandError, LedgerError) as error:
        sys.exit(str(error))
