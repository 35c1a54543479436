"""The machine sleeps for eight hours in the middle of a plan."""

import random
import signal
import time

from orchestrator.core.succession import LEASE
from tests.support.ak_standin import AkStandIn
from tests.support.swarm import account, alive, signal_all, task

NIGHT = 8 * 3600
# Every Python process of the plan takes its wall time from here.
CLOCK = """
import os, time
real = time.time
time.time = lambda: real() + {night} * os.path.exists({morning!r})
"""


def test_laptop_sleep(project, tmp_path):
    ak = AkStandIn(tmp_path / "ak")
    project.env = ak.env(project.env) | {"PYTHONPATH": str(project.shared)}
    clock = CLOCK.format(night=NIGHT, morning=str(project.shared / "morning"))
    (project.shared / "sitecustomize.py").write_text(clock)
    ak.set_account("pi", "w1", 80)
    ak.set_account("pi", "w2", 2, resets_at=int(time.time()) + 3600)
    script = "cue go; finish"
    pool = {"agents": {"pi": {"command": project.script(script)}}}
    pool |= {"accounts": [account(profile, "pi") for profile in ("w1", "w2")]}
    project.write([task("a"), task("b")], script, max_attempts=1, stall_timeout="10m", **pool)
    run = project.start()
    agent = project.marked("started-a-1")

    project.wait(project.deputy_has_loaded)
    ours = project.processes()
    signal_all(ours, signal.SIGSTOP)
    asleep_since = time.monotonic()
    project.cue("morning")
    ak.set_account("pi", "w2", 100)
    # Unlike in real sleep, the monotonic clock runs on, and past the lead's lease.
    project.wait(lambda: time.monotonic() > asleep_since + LEASE + 1)
    random.Random(1).shuffle(ours)
    signal_all(ours, signal.SIGCONT)

    assert project.wait_for("launch", task="T-b")["account"] == "pi@w2"
    assert project.facts("capacity", account="pi@w2", headroom=100)
    assert alive(agent)
    project.cue("go")
    assert project.exit_code(run) == 0
    assert len(project.facts("lead")) == 1
    assert [(end["attempt"], end["charged"]) for end in project.facts("end")] == [(1, False)] * 2
    project.cli("audit")
