"""How long a takeover, a handoff and a notice take."""

import signal
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

from benchmarks.rig import Figure, p95, scratch_project, seconds
from tests.support.swarm import BIN, account, task

ROUNDS = 20
# After this many seconds, every deputy has loaded its code.
SETTLING = 12


def _running(project):
    project.write([task(name) for name in "abc"], "exec sleep 600")
    run = project.start()
    project.marked("started-a-1")
    return project, run


def _until_adopted(project, run, blow, number):
    # The rounds strike at every point between two beats.
    time.sleep(2 * number / ROUNDS)
    struck_at = time.time()
    run.send_signal(blow)
    return project.wait_for("adopted", epoch=2)["at"] - struck_at


def _of_young_leads(blow):
    for number in range(ROUNDS):
        with scratch_project() as project:
            yield _until_adopted(*_running(project), blow, number)


def _of_settled_leads(blow):
    with ExitStack() as stack:
        swarms = [_running(stack.enter_context(scratch_project())) for _ in range(ROUNDS)]
        time.sleep(SETTLING)
        for number, (project, run) in enumerate(swarms):
            yield _until_adopted(project, run, blow, number)
            project.close()


def takeover():
    for name, rounds, blow, peers, most in (
        ("Lead killed", _of_settled_leads, signal.SIGKILL, 5, 0.5),
        ("Lead killed just after its start", _of_young_leads, signal.SIGKILL, 5, 0.5),
        ("Lead frozen", _of_settled_leads, signal.SIGSTOP, 15, 6),
        ("Lead frozen just after its start", _of_young_leads, signal.SIGSTOP, 15, 6),
    ):
        times = list(rounds(blow))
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
