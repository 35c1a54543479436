"""A custom agent: it removes the spaces at the ends of lines in a folder's text files.

Put a call to a model in place of `tidy`. The rest is what any agent needs.
"""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path


def swarmlead(*arguments: str) -> str:
    return subprocess.check_output(["swarmlead", *arguments], text=True)


def tidy(path: Path) -> None:
    path.write_bytes(re.sub(rb"[ \t]+(?=\r?\n|\Z)", b"", path.read_bytes()))


def main() -> int:
    # SIGTERM asks for a stop at the next safe point.
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())

    # The brief comes on stdin, and the working directory is the task's own checkout.
    asked = re.search(r"Tidy the folder (\S+)/", sys.stdin.read())
    if not asked:
        swarmlead("notify", "lead", "blocked C1 the brief names no folder to tidy")
        return 1
    left = sorted(Path(asked[1]).rglob("*.txt"))

    # A successor finds its predecessor's files in place, and its notes in the packet.
    if packet := os.environ.get("SWARMLEAD_PACKET"):
        print("continuing with:", json.loads(Path(packet).read_text())["next"], flush=True)

    for path in left:
        if stop.is_set():
            if json.loads(swarmlead("capacity", "--json"))["decision"] == "handoff":
                swarmlead("handoff", "write", "--next", f"Go on from {path}")
            return 1
        tidy(path)
        # `swarmlead logs` shows this. An agent that stays silent counts as stalled.
        print("tidied", path, flush=True)

    # Exit 0 only claims that the work is done. The lead commits it and runs the gates.
    return 0


if __name__ == "__main__":
    sys.exit(main())
