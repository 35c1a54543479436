"""Runs `on_event` for each event that it has not run for, and outlives the lead that started it.

Started as `python -m orchestrator.lead.delivery.announcer FOLDER REPOSITORY COMMAND`.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from orchestrator.system.files import locked, write_json
from orchestrator.system.output import LOG_LIMIT, BoundedLog
from orchestrator.system.processes import end_marked, spawn

TIMEOUT = 60


def announce(folder: Path, repo: str, command: str) -> None:
    with locked(folder / ".lock"):
        for event in sorted(folder.glob("*.json")):
            result = event.with_suffix(".result")
            # It is marked first, because a repeat would be worse than losing one in a crash.
            if write_json(result, "was cut short", replace=False):
                write_json(result, _problem_of(event, repo, command))


def _problem_of(event: Path, repo: str, command: str) -> str | None:
    marker = f"SWARMLEAD_MARK_EVENT_{os.urandom(5).hex().upper()}"
    with event.open("rb") as stdin, tempfile.TemporaryFile() as output:
        argv, env = ["/bin/sh", "-c", command], {**os.environ, marker: "1"}
        hook = spawn(argv, repo, env, stdin=stdin, stdout=output, stderr=output)
        try:
            return f"exited with {code}" if (code := hook.wait(TIMEOUT)) else None
        except subprocess.TimeoutExpired:
            end_marked(marker, session=hook.pid)
            return f"was ended after {TIMEOUT} s"
        finally:
            output.seek(0)
            with closing(BoundedLog(event.with_suffix(".log"), os.environ)) as log:
                log.write(output.read(LOG_LIMIT))


if __name__ == "__main__":
    announce(Path(sys.argv[1]), *sys.argv[2:])
