"""Reads and takes leases in the stand-in for `ak`."""

import json
import subprocess


def addresses(project):
    return [launch["address"] for launch in project.facts("launch")]


def owners(ak):
    return [lease["owner"] for lease in ak.leases()]


def lease_calls(ak):
    """What was done to whose lease, in order."""
    calls = (call for call in ak.calls("lease") if "--owner" in call)
    return [
        ("release" if call[1] == "release" else "take", call[call.index("--owner") + 1])
        for call in calls
    ]


def lease_by_hand(ak, kind, owner):
    command = [f"{ak.bin}/ak", "lease", kind, "@w1", "--owner", owner, "--json"]
    return json.loads(subprocess.check_output(command))
