"""A member that another process started: `python -m orchestrator.lead.detached PLAN WISH`."""

import gc
import json
import sys
from pathlib import Path

if __name__ == "__main__":
    gc.disable()
    from ledger import LedgerError
    from orchestrator.errors import CommandError
    from orchestrator.lead.in_herdr.own_pane import entered
    from orchestrator.lead.succession.member import Member
    from orchestrator.lead.succession.roster import Wish
    from orchestrator.plan.layout import Layout
    from orchestrator.plan.records import Records
    from orchestrator.system.start_up import end_start_up
    from orchestrator.watch.display import Display

    end_start_up()
    try:
        records, wish = Records(Layout(Path(sys.argv[1]))), Wish(*json.loads(sys.argv[2]))
        with entered() as pane:
            display = Display() if pane else None
            Member(records, wish, display, deputy=wish.how is None, own_pane=pane).run()
    except (CommandError, LedgerError) as error:
        sys.exit(str(error))
