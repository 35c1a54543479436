"""A pane's program: it logs each paste that it gets, and runs those that are a JSON command."""

import json
import os
import subprocess
import sys

from orchestrator.herdr.peers.paste import PasteReader, listening

pastes = PasteReader()
with listening(0), open(sys.argv[1], "a", buffering=1) as log:
    print("listening", flush=True)
    while data := os.read(0, 4096):
        for text in pastes.feed(data):
            entry = {"pasted": str(text)}
            if entry["pasted"].startswith('["'):
                done = subprocess.run(json.loads(text), capture_output=True, text=True)
                entry = {"code": done.returncode, "output": done.stdout + done.stderr}
            log.write(json.dumps(entry) + "\n")
