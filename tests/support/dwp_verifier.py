"""Stands in for DWP 8's `verify/plan_contract.py`, with its rules for plans of v6 to v8.

It uses nothing of `ledger`. The shapes of the records are left to the published schemas.
"""

import hashlib
import json
import re


def verify(folder):
    """Give its failures and its notes, and whether it counts every task as completed."""
    manifest = _read(folder / "manifest.json")
    chain = sorted(map(_read, folder.glob("contracts/*.json")), key=lambda each: each["revision"])
    *_, live = chain = chain or [_read(folder / "contract.json")]
    journal = (folder / "journal.ndjson").read_bytes()
    events, state = list(map(json.loads, journal.splitlines())), _read(folder / "state.json")
    version, ids = _version(live), [_digest(each) for each in chain]
    gates = {(t["id"], gate["criterion"]) for t in live["tasks"] for gate in t["gate_intent"]}
    runs = [(e["task"], e["criterion"]) for e in events if e["type"] == "gate_run"]
    approved = [event["contract_id"] for event in events if event["type"] == "approval"]
    numbers = [event["seq"] for event in events]
    is_complete = all(_is_completed(task, live, events) for task in live["tasks"])
    musts = {
        "the manifest pairs with the contract": _version(manifest) == min(version, 7),
        "each revision has its id": ids == [each["contract_id"] for each in chain],
        "each revision has its parent": ids[:-1] == [c["parent_contract_id"] for c in chain[1:]],
        "the manifest points into the chain": manifest["contract"]["id"] in ids,
        "the plan has one name": manifest["plan"] == folder.name == live["plan"],
        "the journal is not torn": journal.endswith(b"\n"),
        "the journal is of one generation": {_version(event) for event in events} == {version},
        "the events are in order": numbers == sorted(set(numbers)),
        "each gate run has an intent": gates.issuperset(runs),
        "the live contract is approved": ids[-1] in approved,
        "the snapshot is of its generation": _version(state) == (8 if version == 8 else 6),
        "the security review is settled": not is_complete or _is_settled(folder),
    }
    shoulds = {
        "the last task is the Final Review": "final review" in live["tasks"][-1]["title"].lower(),
        "the snapshot is current": state["updated_at"] == max(event["ts"] for event in events),
        "nothing is blocked": state["blocker"] is None,
    }
    failed, noted = (
        [rule for rule, holds in each.items() if not holds] for each in (musts, shoulds)
    )
    return failed, noted, is_complete


def _read(path):
    return json.loads(path.read_bytes())


def _version(record):
    return int(re.search(r"/v(\d+)\.json$", record["schema"])[1])


def _digest(contract):
    content = {key: value for key, value in contract.items() if key != "contract_id"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _is_completed(task, contract, events):
    own = [event for event in events if event.get("task") == task["id"]]
    start = max((event["seq"] for event in own if event["type"] == "task_start"), default=None)
    blockers = [event["action"] for event in own if event["type"] == "blocker"]
    if start is None or blockers[-1:] == ["raised"]:
        return False
    accepts = {each["id"]: each["accepted_evidence"] for each in contract["acceptance"]["criteria"]}
    runs = (e for e in own if e["type"] == "gate_run" and e["seq"] > start and not e["exit_code"])
    passed = {run["criterion"] for run in runs if run["trust"] in accepts[run["criterion"]]}
    return passed.issuperset(gate["criterion"] for gate in task["gate_intent"])


def _is_settled(folder):
    path = folder / "analysis_results" / "SECURITY_REVIEW.md"
    if not path.is_file():
        return False
    text = path.read_text().lower()

    def says(*phrases):
        return any(phrase in text for phrase in phrases)

    denials = [
        f"{word} unresolved critical" for word in ("no", "without", "without an", "0", "zero")
    ]
    if says("open critical finding", "critical finding remains", "unresolved critical finding:"):
        return False
    if says("unresolved critical") and not says(*denials):
        return False
    is_mentioned = "critical" in text.replace("|", " ").split()
    settled = ("explicitly accepted", "no critical", "0 critical", "no findings", "fixed in")
    return not is_mentioned or says(*denials, *settled)
