"""`doctor`: prints what is installed, what each account can do, and how to fix the rest."""

import json

from orchestrator.cli.shared import JsonOption, say
from orchestrator.drafting.doctor import diagnose


def doctor(as_json: JsonOption = False) -> int:
    """Check the agents and accounts, and say how to fix them."""
    findings = diagnose()
    healthy = all(each.state != "problem" for each in findings)
    if as_json:
        checks = [each._asdict() for each in findings]
        print(json.dumps({"ok": healthy, "checks": checks}, indent=2))
    else:
        for each in findings:
            say(f"{each.state:<8}{each.subject}: {each.detail}".replace("\n", "\n" + " " * 8))
            if each.fix:
                say(f"{'':<8}fix: {each.fix}")
    return 0 if healthy else 1
