"""What only the installed script can show, as other tests fork their commands."""

import subprocess

import pytest

from orchestrator.cli.app import _COMMANDS
from orchestrator.system.processes import any_marked
from tests.support.swarm import BIN, PATIENCE, task

ONE_OF_EACH_MODULE = {module: name for name, module in _COMMANDS.items()}.values()


def script(project, *words):
    place = {"cwd": project.repo, "env": project.env, "timeout": PATIENCE}
    return subprocess.check_output(
        [BIN / "swarmlead", *words], stderr=subprocess.STDOUT, text=True, **place
    )


@pytest.mark.parametrize("name", [*ONE_OF_EACH_MODULE, "notify", "ledger"])
def test_each_module_of_commands_loads_by_itself(project, name):
    assert "usage: " in script(project, name, "--help").lower()


def test_a_detached_run_lets_go_of_its_callers_pipe(project):
    project.write([task("a")], "cue go; finish")
    assert "in the background" in script(project, "run", "--detach")
    assert project.status()["state"] == "running"
    project.cue("go")
    project.wait_for("released", why="done")
    project.wait(lambda: not any_marked(project.marker))
