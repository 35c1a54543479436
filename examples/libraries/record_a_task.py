"""`ledger` by itself: a task that only its gate can complete."""

import tempfile
from pathlib import Path

from ledger import Ledger, Refused, allocate_plan, materialize

GATE = "grep -q 1.0 CHANGELOG.md"
WRITTEN_AT = "2026-01-01T00:00:00Z"
CONTRACT = {
    "schema": "https://deepworkplan.com/schema/plan-contract/v7.json",
    "spec_version": "7.0.0",
    "revision": 1,
    "created_at": WRITTEN_AT,
    "outcome": {"statement": "Describe 1.0.", "success_definition": GATE, "out_of_scope": []},
    "acceptance": {
        "criteria": [
            {
                "id": "AC-entry",
                "statement": "The changelog names 1.0.",
                "observable_check": GATE,
                "accepted_evidence": ["observed"],
            }
        ]
    },
    "invariants": [],
    "dependencies": [],
    "scope": {
        "allowed_paths": ["CHANGELOG.md"],
        "allowed_command_classes": ["grep"],
        "forbidden_operations": ["publish"],
    },
    "authorization": {
        "mechanism": "plan_authorship",
        "authority": "Ada",
        "boundaries": "The changelog.",
        "timestamp": WRITTEN_AT,
        "consent_checkpoints": [],
    },
    "permissions": {"granted": ["gate_command_exec"], "not_granted": []},
    "resource_envelope": {
        "limits": [{"id": "spend", "limit": 1, "unit": "USD", "enforcement": "advisory"}]
    },
    "tasks": [
        {
            "id": "T-changelog",
            "title": "Write the changelog",
            "prerequisites": [],
            "touched_surface": ["CHANGELOG.md"],
            "gate_intent": [{"criterion": "AC-entry", "check": GATE}],
        }
    ],
}

with tempfile.TemporaryDirectory() as name:
    project = Path(name)
    folder = allocate_plan(project, "first_release")
    (folder / "README.md").write_text("# First release\n\nWrite the changelog.\n")
    plan = materialize(folder, {**CONTRACT, "plan": folder.name}, authority="Ada")

    plan.start("T-changelog")
    try:
        plan.complete("T-changelog")
    except Refused as refusal:
        print("refused:", refusal.reason)

    (project / "CHANGELOG.md").write_text("## 1.0\n")
    print("gate passed:", plan.gate("T-changelog", "AC-entry").passed)

    # All of it is in the folder, for any later process.
    print("status:", Ledger(folder).status("T-changelog"))
