"""How long a takeover, a handoff and a notice take."""

import signal
import statistics
import subprocess
import sys
import time

from benchmarks.rig import Figure, p95, scratch_project, seconds
from tests.support.swarm import BIN, account, task

ROUNDS = 20


def _until_adopted(blow, after):
    with scratch_project() as project:
        project.write([task(name) for name in "abc"], "exec sleep 600")
        run = project.start()
        project.marked("started-a-1")
        time.sleep(after)
        struck_at = time.time()
        run.send_signal(blow)
        return project.wait_for("adopted", epoch=2)["at"] - struck_at


def takeover():
    for name, blow, peers, most in (
        ("Lead killed", signal.SIGKILL, 5, 0.5),
        ("Lead frozen", signal.SIGSTOP, 15, 6),
    ):
        # The rounds strike from the first agent's start on, at every point between two beats.
        times = [_until_adopted(blow, 2 * n / ROUNDS) for n in range(ROUNDS)]
        detail = f"Worst {max(times):.2f} s; {p95(times) / peers:.2f} of the peers' {peers} s"
        yield Figure(f"{name}, p95", p95(times), most, "s", detail)


def _until_successor():
    with scratch_project() as project:
        agent = "[ $A = 1 ] && echo half > half.txt && mark half; exec sleep 600"
        project.write([task("a")], agent, accounts=[account("w1"), account("w2")])
        project.start()
        project.marked("half")
        profile = project.facts("launch")[0]["account"].rpartition("@")[2]
        project.cli("cap", f"@{profile}=5")
        project.marked("started-a-2")
        return (project.shared / "started-a-2").stat().st_mtime - project.facts("capped")[0]["at"]


def handoff():
    times = [_until_successor() for _ in range(ROUNDS)]
    yield Figure("Cap to successor, p95", p95(times), 1.5, "s", f"Worst {max(times):.2f} s")


def notify():
    with scratch_project() as project:
        project.write([task("a")], 'mark lane "$SWARMLEAD_LANE"; exec sleep 600')
        project.start()
        env = project.env | {"SWARMLEAD_LANE": project.marked("lane"), "SWARMLEAD_TASK": "T-a"}
        env |= {"SWARMLEAD_PLAN": str(project.folder), "SWARMLEAD_ATTEMPT": "1"}

        def timed(*command):
            # Apart, so that the lead's work on one notice does not slow the next command.
            time.sleep(0.05)
            return seconds(
                lambda: subprocess.run(command, env=env, check=True, capture_output=True)
            )

        pairs = [
            (timed(BIN / "swarmlead", "notify", "lead", "hi"), timed(sys.executable, "-c", "pass"))
            for _ in range(5 * ROUNDS)
        ]
        project.wait(lambda: len(project.facts("message")) == len(pairs))
    ours, bare = map(statistics.median, zip(*pairs, strict=True))
    detail = f"{ours * 1000:.0f} ms against {bare * 1000:.0f} ms"
    yield Figure("notify", ours / bare, 4, "times", detail)
