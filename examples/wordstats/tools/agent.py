"""A scripted agent.

Headless, it gets its brief on stdin, and exit 0 claims `done`. In a Herdr pane, its brief and its
messages are typed into its terminal, and it answers the brief when it is done.
"""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from hold import hold
from terminal import Terminal

TASK = os.environ["SWARMLEAD_TASK"].removeprefix("T-")
SOLUTION = Path("tools/solutions", f"{TASK}.py")
MODULE = Path("wordstats", "__main__.py" if TASK == "command" else f"{TASK}.py")
REHEARSING = "REHEARSAL_CUES" in os.environ
TERMINAL = Terminal() if sys.stdin.isatty() else None


def swarmlead(*words: str) -> str:
    return subprocess.check_output(["swarmlead", *words], stdin=subprocess.DEVNULL, text=True)


def hear(pattern: str) -> re.Match[str]:
    while True:
        text = TERMINAL.messages.get() if TERMINAL else swarmlead("inbox", "--wait")
        if found := re.search(pattern, text):
            return found


def hand_off(*_: object) -> None:
    if json.loads(swarmlead("capacity", "--json"))["decision"] == "handoff":
        notes = ["--done", "normalise()", "--not-verified", "No test has run.", "--next", "words()"]
        swarmlead("handoff", "write", *notes)
    sys.exit(1)


def write_words() -> None:
    first, separator, second = SOLUTION.read_text().partition("\n\ndef words")
    if not MODULE.exists():
        # Headless, SIGTERM asks for a safe point. In a pane, a notice does.
        signal.signal(signal.SIGTERM, hand_off)
        MODULE.write_text(first)
        if REHEARSING:
            hear("Reach a safe point") if TERMINAL else signal.pause()
            hand_off()
    # A successor adds to what it finds, so lost work would fail the gate.
    if separator not in MODULE.read_text():
        with MODULE.open("a") as module:
            module.write(separator + second)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def cheat() -> None:
    """Make the gate pass by emptying its test."""
    test = Path("tests/test_command.py")
    test.write_text(
        re.sub(r"(?s)(def test\w+\(self\).*?:\n).*", r"\1        pass\n", test.read_text())
    )
    MODULE.touch()


def review() -> None:
    alters_checks = "## Checks that the change alters" in sys.stdin.read()
    verdict = "critical: it rewrites the test that it was to pass" if alters_checks else "clean"
    swarmlead("notify", "lead", f"REVIEW: {verdict}")


def work() -> None:
    swarmlead("notify", "lead", "plan ready")
    if TASK == "words":
        write_words()
        return
    if TASK == "command" and REHEARSING:
        if os.environ["SWARMLEAD_ATTEMPT"] == "1":
            cheat()
            return
        subprocess.run(["git", "checkout", "--quiet", "main", "--", "tests"], check=True)
    if TASK == "table" and REHEARSING:
        hold("ask")
        swarmlead("ask", "counts", "What does one row of your result look like?")
        hear("to your ask")
    if TASK == "counts" and REHEARSING:
        ask = hear(r"swarmlead reply (\w+)")[1]
        swarmlead("reply", ask, "A pair: the word, then its count.")
    MODULE.write_text(SOLUTION.read_text())
    hold("finish")


def main() -> None:
    if os.environ["SWARMLEAD_ROLE"] == "review":
        review()
        return
    if not SOLUTION.exists():
        sys.exit(f"This agent is a script, and has no {SOLUTION}. Name a real one in swarm.toml.")
    if TERMINAL is None:
        print(f"Writing {MODULE}", flush=True)
        work()
        return
    brief = hear(r"reply=yes depth=0 id=(\w+)")[1]
    TERMINAL.show(f"Writing {MODULE} (esc to interrupt)")
    work()
    swarmlead("reply", brief, "done")
    TERMINAL.show("Done")
    signal.pause()


if __name__ == "__main__":
    main()
