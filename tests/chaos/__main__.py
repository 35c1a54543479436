"""`python -m tests.chaos FAULTS [FIRST_SEED]` runs storms until that many faults have struck.

A full disk is among them where this process may mount a tmpfs.
"""

import itertools
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.chaos.storm import Storm
from tests.support.swarm import Project

wanted, struck, failed = int(sys.argv[1]), Counter(), 0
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
        found = storm.run(20)
    except AssertionError as error:
        found = {"progress": [str(error)[-3000:]]}
    finally:
        project.close()
        if mounted:
            shutil.copytree(disk, root / "kept", ignore=shutil.ignore_patterns("*bells"))
            subprocess.run(["umount", "--lazy", disk], check=True)
    struck, failed = struck + storm.faults, failed + bool(found)
    print(f"seed {seed}: {storm.faults.total()} faults: {found or 'ok'}", flush=True)
    print(f"  its files are in {root}") if found else shutil.rmtree(root)
print(f"{struck.total()} faults, {failed} storms failed: {dict(sorted(struck.items()))}")
sys.exit(bool(failed))
