"""How long after the loss of a lead its successor has adopted the lanes, against the targets."""

import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.swarm import Project, task

ROUNDS = 10
# The signal, the seconds that the lead has led before it, and the target in seconds.
CASES = {
    "SIGKILL": (signal.SIGKILL, 2.0, 1),
    "SIGKILL, the deputy still starting": (signal.SIGKILL, 0.0, 1),
    "SIGSTOP": (signal.SIGSTOP, 2.0, 6),
}


def measure(blow: signal.Signals, after: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        try:
            project.write([task(name) for name in "abc"], "exec sleep 600")
            run = project.start()
            project.marked("started-a-1")
            time.sleep(after)
            struck_at = time.time()
            run.send_signal(blow)
            return project.wait_for("adopted", epoch=2)["at"] - struck_at
        finally:
            project.close()


def main() -> int:
    missed = False
    for name, (blow, after, target) in CASES.items():
        # Each round strikes at another point between two heartbeats.
        seconds = [measure(blow, after and after + n / ROUNDS) for n in range(ROUNDS)]
        print(
            f"{name}: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s, "
            f"{max(seconds) / target:.2f} of the target of {target} s"
        )
        missed = missed or max(seconds) > target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
