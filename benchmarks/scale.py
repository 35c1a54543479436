"""Many lanes, many tasks, and many files."""

import statistics
import time
from contextlib import suppress
from itertools import chain, pairwise

import psutil

from benchmarks.rig import Figure, scratch_project, seconds
from tests.support.swarm import account, task

LANES, IDLE_SECONDS, FILES, LARGE = 100, 30, 20, 50_000
QUICK_AGENT = 'echo "$T" >> "${T%-*}.txt"'
CHECKOUTS = ("pool/lane*", "landing/epoch*", "reviews/T-*")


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


def quick_tasks(count):
    """The tasks take turns at a few files, so that the checkouts do not grow with the plan."""
    return [
        task(
            f"{n % FILES}-{n}",
            [f"{n % FILES}-{n - FILES}"] * (n >= FILES),
            touches=[f"{n % FILES}.txt"],
            gates=[f"grep -qx {n % FILES}-{n} {n % FILES}.txt"],
        )
        for n in range(count)
    ]


def run_tasks(count):
    with scratch_project() as project:
        project.write(quick_tasks(count), QUICK_AGENT)
        began, lead = time.perf_counter(), project.start()
        memory = checkouts = 0
        while lead.poll() is None:
            with suppress(psutil.Error):
                memory = max(memory, psutil.Process(lead.pid).memory_info().rss)
            on_disk = (project.root.glob(f"state/*/plans/*/{each}") for each in CHECKOUTS)
            checkouts = max(checkouts, len(list(chain(*on_disk))))
            time.sleep(0.5)
        taken = time.perf_counter() - began
        assert len(project.facts("landed")) == count + 1, project.output
        return taken / count, memory / 1e6, checkouts


def tasks():
    for (name, most, unit), few, many in zip(
        [("time for each", 1.2, "s"), ("the lead's memory", 2, "MB"), ("checkouts", 1, "at most")],
        *map(run_tasks, (300, 3000)),
        strict=True,
    ):
        detail = f"{many:.3g} against {few:.3g} {unit}"
        yield Figure(f"3,000 tasks against 300, {name}", many / few, most, "times", detail)


def large_repository():
    with scratch_project() as project:
        for number in range(LARGE):
            (folder := project.repo / f"src/{number // 2500}/{number // 50}").mkdir(
                parents=True, exist_ok=True
            )
            (folder / f"{number}.txt").write_text(f"{number}\n")
        project.git("config", "gc.auto", "0")
        project.git("config", "maintenance.auto", "false")
        project.git("add", ".")
        project.git("commit", "-qm", "Many files")
        project.git("gc", "-q")
        names = [f"t{number}" for number in range(12)]
        project.write(
            [task(name, names[at - 1 : at]) for at, name in enumerate(names)], test="true"
        )
        assert project.start().wait() == 0, project.output
        # The first two tasks make the workspaces.
        landings = [each["at"] for each in project.facts("landed")][1:-1]
        each_task = statistics.median(end - start for start, end in pairwise(landings))
        status = statistics.median(seconds(lambda: project.git("status")) for _ in range(9))
    detail = f"{each_task:.2f} s a task against {status:.3f} s"
    yield Figure("50,000 files, against `git status`", each_task / status, 10, "times", detail)
