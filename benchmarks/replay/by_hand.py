"""What a careful person would script: one checkout, and for each commit apply, test and commit."""

import itertools
import os
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.replay.developer import make_checkout
from benchmarks.replay.environment import own_variables, without_agents
from benchmarks.replay.habits import changes_dependencies
from benchmarks.replay.history import History
from benchmarks.replay.replay import drafted_plan


class ByHand(NamedTuple):
    install: float
    # These are the seconds for each commit. The first has the first build.
    steps: list[float]

    @property
    def seconds(self) -> float:
        return self.install + sum(self.steps)


def by_hand(history: History, folder: Path) -> ByHand:
    git = make_checkout(history, folder / "checkout" / history.git.folder.name)
    env = own_variables() | {"PATH": without_agents(folder / "path")}
    plan = drafted_plan(history, git.folder, folder, env | {"XDG_STATE_HOME": str(folder)})
    install = plan.get("install", "true")

    def run(command: str) -> None:
        with (folder / "log").open("ab") as log:
            subprocess.run(command, shell=True, cwd=git.folder, env=env, stdout=log, stderr=log)

    times = [time.monotonic()]
    run(install)
    times.append(time.monotonic())
    for commit in history.commits:
        # The tests may have rewritten a lock file.
        git("reset", "--quiet", "--hard")
        git("apply", "--index", "--whitespace=nowarn", stdin=os.fsdecode(history.patch(commit)))
        run(f"{install}; {plan['test']}" if changes_dependencies(history, commit) else plan["test"])
        git("commit", "--quiet", "--message", commit.subject)
        times.append(time.monotonic())
    first, *steps = (end - start for start, end in itertools.pairwise(times))
    return ByHand(first, steps)
