"""Replays of real repositories, whose clones are in the folder that CLONES names."""

import os
import tempfile
from functools import cache
from pathlib import Path

from benchmarks.replay.by_hand import by_hand
from benchmarks.replay.history import read_history
from benchmarks.replay.replay import replay
from benchmarks.replay.scripted import Scripted
from benchmarks.rig import Figure

RANGES = {
    "semver": "b09aac9..8591f23",
    "click": "8c1a0a7a..2c8cd3ac",
    "commander.js": "395cf714..ba6d13dd",
}
AGENT_SECONDS, LANES = 30, 4


def _histories():
    for name, span in RANGES.items():
        if (clone := Path(os.environ.get("CLONES", os.devnull), name)).is_dir():
            yield name, read_history(clone, span)
        else:
            print(f"{name} is left out; clone it into a folder, and name that in CLONES")


@cache
def _by_hand(clone, span):
    with tempfile.TemporaryDirectory() as folder:
        return by_hand(read_history(clone, span), Path(folder))


def _replay(history, agent, **options):
    with tempfile.TemporaryDirectory() as folder:
        result = replay(history, agent, Path(folder).resolve(), **options)
    assert result.checks["finished"] and result.checks["upstream_tree"], str(result)
    return result


def _counts(result):
    return (
        f"{result.tasks} tasks, {result.agent_starts} agent starts, {result.installs} installs, "
        f"{result.test_runs} whole and {result.partial_runs} partial test runs"
    )


def instant_agents():
    for name, history in _histories():
        baseline = _by_hand(history.git.folder, RANGES[name]).seconds
        ours = _replay(history, Scripted())
        detail = f"{ours.seconds:.0f} s against {baseline:.0f} s; {_counts(ours)}; {ours.profile}"
        yield Figure(f"{name}, instant agents", ours.seconds / baseline, 1.5, "times", detail)


def slow_agents():
    for name, history in _histories():
        hand, ends = _by_hand(history.git.folder, RANGES[name]), []
        for step, needs in zip(hand.steps, history.overlaps(), strict=True):
            ends.append(AGENT_SECONDS + step + max((ends[n] for n in needs), default=0))
        # Where the plan is wider than the lanes, they are the limit.
        path = hand.install + max(*ends, AGENT_SECONDS * len(ends) / LANES)
        ours = _replay(history, Scripted(AGENT_SECONDS), side_by_side=True)
        detail = f"{ours.seconds:.0f} s against {path:.0f} s; {_counts(ours)}; {ours.profile}"
        yield Figure(f"{name}, agents of 30 s", ours.seconds / path, 1.15, "times", detail)
