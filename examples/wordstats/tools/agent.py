"""A scripted agent. It gets its brief on stdin and its worktree as cwd; exit 0 claims `done`."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from hold import hold

TASK = os.environ["SWARMLEAD_TASK"].removeprefix("T-")
SOLUTION = Path("tools/solutions", f"{TASK}.py")
MODULE = Path("wordstats", "__main__.py" if TASK == "command" else f"{TASK}.py")
REHEARSING = "REHEARSAL_CUES" in os.environ


def swarmlead(*words: str) -> str:
    return subprocess.check_output(["swarmlead", *words], text=True)


def next_message(kind: str) -> dict[str, str]:
    while True:
        for message in json.loads(swarmlead("inbox", "--wait", "--json")):
            if message["kind"] == kind:
                return message


def hand_off(*_: object) -> None:
    """SIGTERM asks for a safe point."""
    if json.loads(swarmlead("capacity", "--json"))["decision"] == "handoff":
        notes = ["--done", "normalise()", "--not-verified", "No test has run.", "--next", "words()"]
        swarmlead("handoff", "write", *notes)
    sys.exit(1)


def write_words() -> None:
    first, separator, second = SOLUTION.read_text().partition("\n\ndef words")
    if not MODULE.exists():
        signal.signal(signal.SIGTERM, hand_off)
        MODULE.write_text(first)
        if REHEARSING:
            signal.pause()
    # A successor adds to what it finds, so lost work would fail the gate.
    if separator not in MODULE.read_text():
        with MODULE.open("a") as module:
            module.write(separator + second)


def main() -> None:
    if not SOLUTION.exists():
        sys.exit(f"This agent is a script, and has no {SOLUTION}. Name a real one in swarm.toml.")
    swarmlead("notify", "lead", "plan ready")
    if TASK == "words":
        write_words()
        return
    if TASK == "table" and REHEARSING:
        hold("ask")
        swarmlead("ask", "counts", "What does one row of your result look like?")
        next_message("reply")
    if TASK == "counts" and REHEARSING:
        swarmlead("reply", next_message("ask")["id"], "A pair: the word, then its count.")
    MODULE.write_text(SOLUTION.read_text())
    hold("finish")


if __name__ == "__main__":
    main()
