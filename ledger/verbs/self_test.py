"""`self-test`: whether locking, gates and repair work on this machine, tried on a scratch plan."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from ledger.api import Ledger, materialize
from ledger.creation import allocate_plan
from ledger.encoding import Json, timestamp
from ledger.errors import Refused
from ledger.generations import GENERATIONS
from ledger.verbs.invocation import Invocation, say

_TASK, _CRITERION = "T-probe", "AC-probe"


def run(_call: Invocation) -> int:
    with tempfile.TemporaryDirectory(prefix="ledger-self-test-") as scratch:
        folder = allocate_plan(Path(scratch), "self_test")
        (folder / "README.md").write_text("Make the file named done.\n")
        results = dict(_probes(materialize(folder, _contract(folder.name))))
    failed = [name for name, held in results.items() if not held]
    for name in failed:
        say(f"FAIL {name}")
    say(f"self-test: {'FAILED' if failed else 'OK'} ({len(results)} probes)")
    return 1 if failed else 0


def _probes(ledger: Ledger) -> Iterator[tuple[str, bool]]:
    yield "a gate needs a start", _refused(lambda: ledger.gate(_TASK, _CRITERION))
    ledger.start(_TASK)
    yield "a failing gate fails", not ledger.gate(_TASK, _CRITERION).passed
    yield "completion needs evidence", _refused(lambda: ledger.complete(_TASK))
    forged = {"statement": "it works", "trust": "observed", "evidence_path": "README.md"}
    yield "observed trust is not appended", _refused(lambda: ledger.append("observation", forged))
    with (ledger.folder / "journal.ndjson").open("ab") as journal:
        journal.write(b'{"torn')
    (ledger.repo / "done").touch()
    yield "a passing gate passes", ledger.gate(_TASK, _CRITERION).passed
    yield "a torn line is repaired", ledger.events()[-2]["type"] == "journal_repair"
    ledger.roll()
    yield "replay finds the task complete", Ledger(ledger.folder).status(_TASK) == "completed"


def _refused(act: Callable[[], object]) -> bool:
    try:
        act()
    except Refused:
        return True
    return False


def _contract(plan: str) -> Json:
    goal = "The file named done exists."
    criterion = {"id": _CRITERION, "statement": goal, "observable_check": goal}
    task = {"id": _TASK, "title": goal, "prerequisites": [], "touched_surface": ["done"]}
    limit = {"id": "hours", "limit": 1, "unit": "hours", "enforcement": "advisory"}
    return {
        "schema": GENERATIONS[-1].url("plan-contract"),
        "spec_version": f"{GENERATIONS[-1].number}.0.0",
        "plan": plan,
        "revision": 1,
        "created_at": timestamp(),
        "outcome": {"statement": goal, "success_definition": goal, "out_of_scope": []},
        "acceptance": {"criteria": [{**criterion, "accepted_evidence": ["observed"]}]},
        "invariants": [],
        "scope": {
            "allowed_paths": ["done"],
            "allowed_command_classes": ["test"],
            "forbidden_operations": ["publish"],
        },
        "authorization": {
            "mechanism": "plan_authorship",
            "authority": "developer",
            "timestamp": timestamp(),
            "boundaries": "A scratch folder only.",
            "consent_checkpoints": [],
        },
        "permissions": {"granted": ["gate_command_exec"], "not_granted": []},
        "dependencies": [],
        "resource_envelope": {"limits": [limit]},
        "tasks": [{**task, "gate_intent": [{"criterion": _CRITERION, "check": "test -f done"}]}],
    }
