"""`python -m tests.chaos FAULTS [FIRST_SEED]` runs storms until that many faults have struck.

A full disk and a sandbox that cannot start are among them where this process may mount a tmpfs.
"""

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.chaos.storm import Storm
from tests.support.swarm import Project

wanted, struck, failed = int(sys.argv[1]), Counter(), 0
began, storms = time.monotonic(), 0
for seed in itertools.count(int(sys.argv[2]) if sys.argv[2:] else 0):
    if struck.total() >= wanted:
        break
    root = Path(tempfile.mkdtemp(prefix=f"storm{seed}-"))
    (disk := root / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "storm", disk]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0
    project = Project(root, "disk/repo")
    project.env["XDG_STATE_HOME"] = str(disk / "state")
    storm = Storm(project, seed, disk if mounted else None)
    try:
        found = storm.run(min(40, wanted - struck.total()))
    except AssertionError as error:
        found = {"progress": [str(error)[-3000:]]}
    finally:
        project.close()
        if mounted:
            pipes = shutil.ignore_patterns("*bells")
            shutil.copytree(disk, root / "kept", symlinks=True, ignore=pipes)
            subprocess.run(["umount", "--lazy", disk], check=True)
    struck, failed, storms = struck + storm.faults, failed + bool(found), storms + 1
    print(f"seed {seed}: {storm.faults.total()} faults: {found or 'ok'}", flush=True)
    print(f"  its files are in {root}") if found else shutil.rmtree(root)
    if not storm.faults:
        # The plan could not even begin, and nor would the next.
        break
print(*(f"{count:6} {name}" for name, count in sorted(struck.items())), sep="\n")
seconds = time.monotonic() - began
print(f"{struck.total()} faults in {storms} storms, {failed} failed; {seconds:.0f} s")
sys.exit(bool(failed))
