"""Decides whether a process of ours must pass for one of Herdr's built-in agents.

Herdr wants an agent to report under its own name, but `herdr agent prompt` refuses such an agent,
and herdr-peers delivers in no other way. A process that is started with HERDR_AGENT is prompted as
that kind. This kind has no screen rules, so no text can make it look blocked.
"""

import os
import shutil
import sys
from collections.abc import Mapping

from orchestrator.herdr.client import Herdr, HerdrError

VARIABLE, KIND = "HERDR_AGENT", "omp"


def in_a_pane() -> bool:
    """Return whether this process is in the foreground of a Herdr pane."""
    try:
        return os.environ.get("HERDR_ENV") == "1" and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return the hint if a process in a pane needs it, and otherwise nothing."""
    has_peers = shutil.which("herdr-peers", path=env.get("PATH", os.defpath))
    if has_peers or any(name.startswith("HERDR_PEERS_") for name in env):
        return {VARIABLE: KIND}
    herdr = Herdr.from_env(env)
    try:
        return {} if herdr and herdr.supports_custom_agents() else {VARIABLE: KIND}
    except HerdrError:
        return {VARIABLE: KIND}


def restart_with_hint() -> None:
    """Restart this process with the hint, as Herdr reads only the variables it started with."""
    if in_a_pane() and os.environ.get(VARIABLE) != KIND and (hint := variables(os.environ)):
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **hint})
