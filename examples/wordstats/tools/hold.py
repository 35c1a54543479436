"""Keeps a lane busy until the rehearsal gives a cue. Outside a rehearsal it returns at once."""

import os
import sys
import time
from pathlib import Path

# Shorter than the time that agent CLIs give one command.
PATIENCE = 100


def hold(cue: str) -> bool:
    folder = os.environ.get("REHEARSAL_CUES")
    deadline = time.monotonic() + PATIENCE
    while folder and not Path(folder, cue).exists():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


if __name__ == "__main__":
    print("Go on." if hold(sys.argv[1]) else "Not yet. Run this command again.")
