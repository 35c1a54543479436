"""One replay: a checkout at the base, `swarmlead init`, `swarmlead run`, and the comparison."""

import subprocess
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

from tomlkit import dumps

from benchmarks.replay.developer import belongings, differences, make_checkout
from benchmarks.replay.disk import PeakDisk
from benchmarks.replay.history import History
from benchmarks.replay.records import Records
from benchmarks.replay.result import Result
from benchmarks.replay.scripted import Agent, Job
from orchestrator.errors import BadInput, CommandError

SWARMLEAD = Path(sys.executable).parent / "swarmlead"
# Upstream has reviewed these commits, and many of them are proved by no test.
_APPROVING = {"review": "echo REVIEW: clean"}


def replay(history: History, agent: Agent, folder: Path, *, side_by_side: bool = False) -> Result:
    """With `side_by_side`, a task needs only those that change one of its files."""
    # The plan gets its name from the folder.
    git = make_checkout(history, folder / "checkout" / history.git.folder.name)
    state = folder / "state"
    with agent.ready(folder / "agent") as env:
        env |= {"XDG_STATE_HOME": str(state)}
        plan = drafted_plan(history, git.folder, folder, env)
        jobs = _write_patches(history, plan, folder / "patches")
        if side_by_side:
            ids = [task["id"] for task in plan["tasks"]]
            for task, job, needs in zip(plan["tasks"], jobs, history.overlaps(), strict=True):
                task |= {"needs": [ids[n] for n in needs], "touches": history.changed(job.commit)}
        (git.folder / "swarm.toml").write_text(dumps(plan | agent.take_on(jobs, plan) | _APPROVING))
        branch = f"swarm/{plan['name']}"
        before = belongings(git, branch)
        disk, began = PeakDisk(git.folder, state), time.monotonic()
        exit_code = run_plan(git.folder, env, folder / "run.log")
        seconds, ended = time.monotonic() - began, time.time()
        peak = disk.finish()
    touched = differences(before, belongings(git, branch))
    records, tasks = Records(git.folder), [job.patch.stem for job in jobs]
    landed = {each["task"] for each in records.facts("landed")}.intersection(tasks)
    attempts = records.attempts()
    return Result(
        agent=agent.name,
        tasks=len(tasks),
        landed=len(landed),
        agent_starts=len(records.facts("launch")),
        installs=records.installs() if "install" in plan else 0,
        test_runs=records.runs_of(plan["test"]),
        partial_runs=records.logs_of("some-tests"),
        seconds=round(seconds, 1),
        peak_disk_bytes=peak,
        exit_code=exit_code,
        same_tree=git.ask("rev-parse", f"refs/heads/{branch}^{{tree}}") == history.last_tree,
        not_on_first_attempt=[
            task
            # The closing task gets a lane only if the finished branch fails.
            for task in dict.fromkeys([*tasks, *attempts])
            if task not in landed or attempts.count(task) != 1
        ],
        touched=touched,
        commands=agent.ran,
        troubles=records.troubles(),
        profile=records.profile(ended - seconds, ended) if records.facts("lead") else {},
    )


def drafted_plan(history: History, repo: Path, folder: Path, env: dict[str, str]) -> dict[str, Any]:
    source = folder / "PLAN.md"
    source.write_text(history.as_markdown(), errors="replace")
    command = [str(SWARMLEAD), "init", "--from", str(source)]
    done = subprocess.run(command, cwd=repo, env=env, capture_output=True, text=True)
    if done.returncode:
        raise CommandError(f"`swarmlead init` failed: {done.stderr.strip()}")
    plan = tomllib.loads((repo / "swarm.toml").read_text())
    if len(plan["tasks"]) != len(history.commits):
        raise CommandError(f"`swarmlead init` did not make one task for each item of {source}")
    if "test" not in plan:
        raise BadInput("`swarmlead init` finds no test command at the base; give another range")
    return plan


def _write_patches(history: History, plan: dict[str, Any], folder: Path) -> list[Job]:
    folder.mkdir()
    pairs = zip(history.commits, plan["tasks"], strict=True)
    jobs = [Job(commit, folder / f"T-{task['id']}.patch") for commit, task in pairs]
    for job in jobs:
        job.patch.write_bytes(history.patch(job.commit))
    return jobs


def run_plan(repo: Path, env: dict[str, str], log: Path) -> int:
    command = [str(SWARMLEAD), "run", "--no-wait"]
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, cwd=repo, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as lead,
    ):
        try:
            return lead.wait()
        except KeyboardInterrupt:
            # It pauses. Were it killed, its deputy would carry on.
            lead.terminate()
            return lead.wait()
