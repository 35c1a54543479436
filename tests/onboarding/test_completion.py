"""Completion in real shells. zsh and fish are tried where they are installed."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.swarm import BIN, task

SHELLS = {name: shutil.which(name) for name in ("bash", "zsh", "fish")}
# Each defines `tab LINE`, which prints what the shell would offer at the end of that line.
TABS = {
    "bash": """tab() {
        read -ra COMP_WORDS <<< "$1"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _swarmlead_completion swarmlead; echo "${COMPREPLY[@]}"
    }""",
    "zsh": """compdef() { :; }; _files() { echo; }
    _arguments() { echo $(echo $1 | cut -d'"' -f2); }
    tab() { words=("${(@s: :)1}"); CURRENT=$#words; _swarmlead_completion; }""",
    "fish": "function tab; echo (complete -C $argv[1] | string split -f1 \\t); end",
}
OFFERS = {
    "swarmlead ini": ["init"],
    "swarmlead lead takeover --r": ["--reason"],
    "swarmlead retry du": ["due-dates"],
    "swarmlead retry --plan du": [],
}


@pytest.mark.parametrize("shell", SHELLS)
def test_what_a_tab_offers(project, shell):
    if not SHELLS[shell]:
        pytest.skip(f"{shell} is not installed")
    project.write([task("due-dates"), task("tags")])
    setup = project.cli("completion", shell).stdout
    script = "\n".join([TABS[shell], setup, *(f"tab '{line}'" for line in OFFERS)])
    env = project.env | {"PATH": f"{BIN}:{os.defpath}"}
    said = subprocess.check_output(
        [SHELLS[shell], "-c", script], cwd=project.repo, env=env, text=True
    )
    assert [line.split() for line in said.splitlines()] == list(OFFERS.values())


def test_an_unknown_shell_is_told_the_known_ones(project):
    assert "'bash', 'zsh', 'fish'" in project.cli("completion", "csh", code=2).stderr


def test_the_version_loads_no_command():
    command = [sys.executable, "-X", "importtime", "-m", "orchestrator", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("swarmlead 0.")
    assert "typer" in done.stderr and "orchestrator.cli.shared" not in done.stderr
