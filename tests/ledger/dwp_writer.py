"""A stand-in for DWP's writer and its snapshot, v6 to v8, that shares no code with the ledger.

As `dwp_writer.py FOLDER COUNT`, it appends under DWP's lock protocol, and prints each statement
once it is on disk.
"""

import hashlib
import itertools
import json
import math
import os
import re
import shutil
import socket
import sys
import time
from pathlib import Path


def take(lock):
    """One try, with no waiting: the directory first, then its owner."""
    try:
        lock.mkdir()
    except FileExistsError:
        return False
    owner = {"identity": "dwp", "pid": os.getpid(), "host": socket.gethostname()}
    owner |= {"ts": "2026-01-01T00:00:00Z", "epoch_ts": time.time()}
    (lock / "owner.json").write_text(json.dumps(owner))
    return True


def encoded(document):
    return (json.dumps(document, sort_keys=True, indent=2) + "\n").encode()


def url(name, version):
    return f"https://deepworkplan.com/schema/{name}/v{version}.json"


def materialize(folder, draft):
    body = json.dumps(draft, sort_keys=True, separators=(",", ":"))
    pointer = {"id": hashlib.sha256(body.encode()).hexdigest(), "path": "contract.json"}
    (folder / "contract.json").write_bytes(encoded(draft | {"contract_id": pointer["id"]}))
    manifest = {"schema": url("plan-manifest", min(generation(draft), 7)), "plan": draft["plan"]}
    (folder / "manifest.json").write_bytes(encoded(manifest | {"contract": pointer}))
    (folder / "journal.ndjson").touch()
    digest = hashlib.sha256((folder / "README.md").read_bytes()).hexdigest()
    approval = {"authority": "Ada", "mechanism": "plan_authorship", "plan_digest": digest}
    append(folder, "approval", approval, "human")


def generation(contract):
    return int(contract["schema"].removesuffix(".json").rpartition("v")[2])


def live_contract(folder):
    paths = [*folder.glob("contracts/*.json")] or [folder / "contract.json"]
    return max((json.loads(path.read_text()) for path in paths), key=lambda c: c["revision"])


def append(folder, kind, payload, actor="agent"):
    journal, contract = folder / "journal.ndjson", live_contract(folder)
    seen = journal.read_bytes()
    last = json.loads(seen.splitlines()[-1])["seq"] if seen else 0
    event = {key: contract[key] for key in ("plan", "contract_id")}
    event |= {"schema": url("journal-event", generation(contract)), "type": kind, "seq": last + 1}
    event |= {"ts": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
    event |= {"actor": {"kind": actor, "identity": "dwp"}, **payload}
    if journal.stat().st_size != len(seen):
        sys.exit("collision")
    with journal.open("a") as file:
        file.write(json.dumps(event) + "\n")


def observe(folder, statement):
    append(folder, "observation", {"statement": statement, "trust": "asserted"})


def events_of(folder):
    return [json.loads(line) for line in (folder / "journal.ndjson").read_text().splitlines()]


def statements(folder):
    """Those that DWP's tools act on. Unlike ours, its grammars allow no stray white space."""
    grammar = (
        r"INV-[a-z0-9-]+: (pass|fail(:[\s\S]*)?)|REVIEW: [a-z]+(:[\s\S]*)?"
        r"|LIMIT: (exhausted|recovered) \w+(: .*)?|RESERVATION: \S+: (released|committed)(: .*)?"
    )
    texts = (event.get("statement", "") for event in events_of(folder))
    return [text for text in texts if re.fullmatch(grammar, text)]


def snapshot(folder):
    """The bytes that DWP's verifier expects in `state.json`, for a plan that was never rolled."""
    contract, events = live_contract(folder), events_of(folder)
    number, blocker = generation(contract), _blocker(events)
    assert {event["schema"] for event in events} == {url("journal-event", number)}
    counted = [event for event in events if event["type"] != "view_render"]
    samples = {
        event["limit_id"]: {key: event[key] for key in ("value", "seq", "trust")}
        for event in _of_type(events, "resource_sample")
    }
    asked = [e["question"] for e in events if e.get("category") == "new_authority"]
    return encoded(
        {
            "schema": url("plan-snapshot", 8 if number == 8 else 6),
            "generated_by": f"dwp-ledger/{number}.0",
            "plan": contract["plan"],
            "contract_id": contract["contract_id"],
            "contract_revision": contract["revision"],
            "updated_at": max(event["ts"] for event in counted),
            "positions": {event["type"]: {"seq": event["seq"]} for event in counted},
            "resources": contract["resource_envelope"] | {"latest_samples": samples},
            "checkpoint": asked[-1] if asked else None,
            "blocker": blocker,
            "tasks": [_task(contract, events, task, blocker) for task in contract["tasks"]],
        }
    )


def _of_type(events, kind, **fields):
    return [e for e in events if e["type"] == kind and fields.items() <= e.items()]


def _blocker(events):
    changes = _of_type(events, "blocker")
    raises = list(itertools.takewhile(lambda e: e["action"] == "raised", reversed(changes)))
    if not raises:
        return None
    shown = raises[0].keys() & {"task", "reason", "needs", "class", "resolver"}
    return {key: raises[0][key] for key in shown} | {"since": raises[-1]["ts"]}


def _task(contract, events, task, blocker):
    starts = _of_type(events, "task_start", task=task["id"])
    start = starts[-1]["seq"] if starts else None
    names = [gate["criterion"] for gate in task["gate_intent"]]
    criteria = [_criterion(contract, events, task["id"], name, start) for name in names]
    if blocker and blocker["task"] == task["id"]:
        status = "blocked"
    elif start is None:
        status = "pending"
    else:
        status = "completed" if all(each["satisfied"] for each in criteria) else "in_progress"
    shown = {"id": task["id"], "title": task["title"], "status": status}
    return shown | {"started_seq": start, "criteria": criteria}


def _criterion(contract, events, task, name, start):
    voided = [e["seq"] for e in _of_type(events, "amendment") if name in e["evidence_invalidated"]]
    opens = max([start or math.inf, *voided])
    (declared,) = (each for each in contract["acceptance"]["criteria"] if each["id"] == name)
    runs = _of_type(events, "gate_run", task=task, criterion=name)
    for run in reversed(runs):
        accepted = run["trust"] in declared["accepted_evidence"]
        if accepted and run["seq"] >= opens and run["exit_code"] == 0:
            proof = {key: run[key] for key in ("trust", "evidence_path")}
            return {"criterion": name, "satisfied": True, "via_seq": run["seq"], **proof}
    stale = [run["seq"] for run in runs if run["seq"] < opens]
    return {"criterion": name, "satisfied": False, "started_seq": start, "stale_seqs": stale}


def main(folder, count):
    lock = folder / ".ledger.lock"
    for number in range(count):
        while not take(lock):
            time.sleep(0.001)
        observe(folder, f"dwp {number}")
        shutil.rmtree(lock, ignore_errors=True)
        print(f"dwp {number}", flush=True)
        # Leave the lock free for a moment, as the start of DWP's next command does.
        time.sleep(0.004)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
