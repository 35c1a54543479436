"""A member with no terminal: `python -m orchestrator.lead.detached PLAN WISH`."""

import json
import sys
from pathlib import Path

from ledger import LedgerError
from orchestrator.errors import CommandError
from orchestrator.lead.member import Member
from orchestrator.lead.members import Wish
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import Records

if __name__ == "__main__":
    try:
        Member(Records(Layout(Path(sys.argv[1]))), Wish(*json.loads(sys.argv[2]))).run()
    except (CommandError, LedgerError) as error:
        sys.exit(str(error))
