"""`handoff` by itself: a packet that is accepted only in an unchanged checkout."""

import subprocess
import tempfile
from pathlib import Path

import handoff

with tempfile.TemporaryDirectory() as folder:
    checkout = Path(folder)
    git = ["git", "-C", folder, "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "-m", "Start"], check=True)
    plan = checkout / ".dwp/plans/PLAN_001_csv_reader"
    plan.mkdir(parents=True)

    # The author runs out of quota half way.
    (checkout / "reader.py").write_text("def rows(text): ...\n")
    notes = {
        "task": "T-reader",
        "reason": "capacity_critical",
        "from": {"pane": "local:csv:1", "agent": "claude"},
        "next": ["Split the text into rows"],
    }
    packet = handoff.write_packet(plan, checkout, notes)
    print("written:", handoff.packet_status(packet))

    # A file that the packet does not know of keeps the successor out.
    (checkout / "scratch.txt").touch()
    try:
        handoff.accept_packet(plan, checkout, pane="local:csv:2")
    except handoff.Mismatch as mismatch:
        print("refused:", *mismatch.differences)

    (checkout / "scratch.txt").unlink()
    print("accepted:", *handoff.accept_packet(plan, checkout, pane="local:csv:2").next)
