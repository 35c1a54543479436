"""Many lanes, and many tasks."""

import time

import psutil

from benchmarks.rig import Figure, scratch_project, seconds
from tests.support.swarm import account, task

LANES, IDLE_SECONDS, FILES = 100, 30, 20


def idle():
    with scratch_project() as project:
        names = [f"t{n}" for n in range(LANES)]
        accounts = [account("w1", lanes=LANES)]
        project.write(
            [task(n) for n in names], "exec sleep 600", accounts=accounts, max_lanes=LANES
        )
        lead = psutil.Process(project.start().pid)
        for name in names:
            project.marked(f"started-{name}-1")
        time.sleep(2)
        before = sum(lead.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        share = (sum(lead.cpu_times()[:2]) - before) / IDLE_SECONDS
        keepers = [
            p for p in project.processes() if "orchestrator.keeper.main" in p.info["cmdline"]
        ]
        assert len(keepers) == LANES
        yield Figure("100 idle lanes, the lead's CPU", share * 100, 1, "% of a core")
        yield Figure("100 idle lanes, the lead", lead.memory_info().rss / 1e6, 100, "MB")
        largest = max(keeper.memory_info().rss for keeper in keepers)
        yield Figure("100 idle lanes, the largest keeper", largest / 1e6, 20, "MB")


def seconds_per_task(count):
    """The tasks take turns at a few files, so that the checkouts do not grow with the plan."""
    tasks = [
        task(
            f"{n % FILES}-{n}",
            [f"{n % FILES}-{n - FILES}"] * (n >= FILES),
            touches=[f"{n % FILES}.txt"],
            gates=[f"grep -qx {n % FILES}-{n} {n % FILES}.txt"],
        )
        for n in range(count)
    ]
    with scratch_project() as project:
        project.write(tasks, 'echo "$T" >> "${T%-*}.txt"', max_lanes=8)
        taken = seconds(lambda: project.start().wait())
        assert len(project.facts("landed")) == count + 1, project.output
        return taken / count


def tasks():
    few, many = seconds_per_task(100), seconds_per_task(1000)
    detail = f"{many * 1000:.0f} ms a task against {few * 1000:.0f} ms"
    yield Figure("1,000 tasks against 100", many / few, 1.3, "times", detail)
