"""What only the installed script can show, as other tests fork their commands."""

import subprocess

import pytest
from typer.main import get_command

from orchestrator.cli.app import with_commands
from tests.support.swarm import BIN, PATIENCE, task


def script(project, *words):
    place = {"cwd": project.repo, "env": project.env, "timeout": PATIENCE}
    return subprocess.check_output(
        [BIN / "swarmlead", *words], stderr=subprocess.STDOUT, text=True, **place
    )


@pytest.mark.parametrize("name", get_command(with_commands()).commands)
def test_each_command_loads_by_itself(project, name):
    assert "usage: " in script(project, name, "--help").lower()


def test_a_detached_run_lets_go_of_its_callers_pipe(project):
    project.write([task("a")], "cue go; finish")
    assert "in the background" in script(project, "run", "--detach")
    project.cue("go")
    project.wait_for("released", why="done")
