"""`audit`."""

import json

from orchestrator.cli.shared import JsonOption, PlanOption, open_records, say
from orchestrator.views.audit.checker import RULES, violations
from orchestrator.views.audit.gathering import gather

_SHOWN = 10


def audit(plan: PlanOption = None, as_json: JsonOption = False) -> int:
    """Check the plan's history against the guarantees. Changes nothing."""
    found = violations(gather(open_records(plan, only_to_read=True)))
    holds = not any(found.values())
    if as_json:
        rules = [{"rule": rule, "violations": lines} for rule, lines in found.items()]
        print(json.dumps({"ok": holds, "rules": rules}, indent=2))
    else:
        for rule, lines in found.items():
            more = [f"and {len(lines) - _SHOWN} more"] if len(lines) > _SHOWN else []
            heading = f"{'FAILED' if lines else 'ok    '} {RULES[rule][1]}"
            say("\n         ".join([heading, *lines[:_SHOWN], *more]))
    return 0 if holds else 1
