"""The manual's commands for the long runs, each at its smallest size."""

import os
import subprocess
import sys

import pytest

from tests.support.manual import ROOT


def run(*arguments, **variables):
    command, env = [sys.executable, "-m", *arguments], os.environ | variables
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_benchmarks_name_the_clones_that_they_lack(tmp_path):
    said = run("benchmarks", "instant_agents", "slow_agents", CLONES=str(tmp_path))
    assert said.count("click is left out") == 2


def test_the_simulation_runs_a_range_of_seeds_and_replays_one():
    assert "in 2 histories, 0 failed" in run("tests.simulation", "0", "1")
    assert "SWARM: landed" in run("tests.simulation", "42")


@pytest.mark.soak
def test_chaos_runs_from_a_seed():
    assert "in 1 storms, 0 failed" in run("tests.chaos", "1", "7")
