"""A member that another process started: `python -m orchestrator.app.member_process PLAN WISH`.

A lead's deputy also gets the descriptor of the pipe that rouses it.
"""

import json
import sys
from pathlib import Path

if __name__ == "__main__":
    from orchestrator.lead.succession.vacancy import VacancyWatch
    from orchestrator.plan.layout import Layout

    layout, lookout = Layout(Path(sys.argv[1])), None
    if sys.argv[3:]:
        lookout = VacancyWatch(layout)
        lookout.doze(int(sys.argv[3]))

    from ledger import LedgerError
    from orchestrator.errors import CommandError
    from orchestrator.herdr.own_pane import entered
    from orchestrator.lead.succession.member import Member
    from orchestrator.lead.succession.roster import MemberOptions
    from orchestrator.plan.records import PlanRecords
    from orchestrator.views.watch.display import Display

    try:
        records, options = PlanRecords(layout), MemberOptions(*json.loads(sys.argv[2]))
        with entered() as pane:
            display = Display() if pane else None
            deputy = options.how is None
            Member(records, options, display, deputy=deputy, own_pane=pane, lookout=lookout).run()
    except (CommandError, LedgerError) as error:
        sys.exit(str(error))
