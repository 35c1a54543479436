"""Completion in real shells. zsh and fish are tried where they are installed."""

import shutil
import subprocess
import sys

import pytest

from orchestrator.cli.commands import completion
from orchestrator.errors import BadInput
from tests.support.swarm import task

SHELLS = {name: shutil.which(name) for name in ("bash", "zsh", "fish")}
# Each defines `tab LINE`, which prints what the shell would offer at the end of that line.
TABS = {
    "bash": """tab() {
        read -ra COMP_WORDS <<< "$1"; [[ $1 == *" " ]] && COMP_WORDS+=("")
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _swarmlead; echo "${COMPREPLY[@]}"
    }""",
    "zsh": """compdef() { :; }; _files() { echo; }; compadd() { shift; echo ${(M)@:#$PREFIX*}; }
    tab() { words=("${(@s: :)1}"); CURRENT=$#words; PREFIX=$words[-1]; _swarmlead; }""",
    "fish": "function tab; echo (complete -C $argv[1] | string split -f1 \\t); end",
}
OFFERS = {
    "swarmlead ini": ["init"],
    "swarmlead --v": ["--version"],
    "swarmlead check --t": ["--try"],
    "swarmlead lead ta": ["takeover"],
    "swarmlead lead takeover --r": ["--reason"],
    "swarmlead completion z": ["zsh"],
    "swarmlead retry du": ["due-dates"],
    "swarmlead retry --plan du": [],
    "swarmlead run ini": [],
}


@pytest.mark.parametrize("shell", SHELLS)
def test_what_a_tab_offers(project, shell):
    if not SHELLS[shell]:
        pytest.skip(f"{shell} is not installed")
    project.write([task("due-dates"), task("tags")])
    script = [TABS[shell], completion.script(shell), *(f"tab '{line}'" for line in OFFERS)]
    said = subprocess.check_output([SHELLS[shell], "-c", "\n".join(script)], text=True)
    assert [line.split() for line in said.splitlines()] == list(OFFERS.values())


def test_an_unknown_shell_is_told_the_known_ones():
    with pytest.raises(BadInput, match="bash, zsh or fish"):
        completion.completion("csh")


def test_the_version_loads_no_command():
    command = [sys.executable, "-X", "importtime", "-m", "orchestrator", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("swarmlead 0.")
    assert "typer" in done.stderr and "orchestrator.cli.shared" not in done.stderr
