"""A second writer that shares no code with the ledger and keeps to DWP's lock protocol.

Usage: dwp_writer.py FOLDER COUNT. It prints each statement once it is on disk.
"""

import json
import os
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


def append(journal, statement):
    seen = journal.read_bytes()
    events = [json.loads(line) for line in seen.splitlines()]
    event = {key: events[0][key] for key in ("schema", "plan", "contract_id", "ts")}
    event |= {"type": "observation", "statement": statement, "trust": "asserted"}
    event |= {"seq": events[-1]["seq"] + 1, "actor": {"kind": "agent", "identity": "dwp"}}
    if journal.stat().st_size != len(seen):
        sys.exit("collision")
    with journal.open("a") as file:
        file.write(json.dumps(event) + "\n")


def main(folder, count):
    lock = folder / ".ledger.lock"
    for number in range(count):
        while not take(lock):
            time.sleep(0.001)
        append(folder / "journal.ndjson", f"dwp {number}")
        shutil.rmtree(lock, ignore_errors=True)
        print(f"dwp {number}", flush=True)
        # Leave the lock free for a moment, as the start of DWP's next command does.
        time.sleep(0.004)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
