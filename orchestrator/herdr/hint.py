"""Makes a swarmlead process reachable by `herdr agent prompt`.

Herdr prompts only the kinds of agent that it knows, and takes a process for one if it was started
with HERDR_AGENT. This kind has no screen rules, so no text can make it look blocked.
"""

import os
import sys

VARIABLE, KIND = "HERDR_AGENT", "omp"


def in_a_pane() -> bool:
    """Return whether this process is in the foreground of a Herdr pane."""
    try:
        return os.environ.get("HERDR_ENV") == "1" and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def restart_with_hint() -> None:
    """Restart this process with the hint, as Herdr reads only the variables it started with."""
    if in_a_pane() and os.environ.get(VARIABLE) != KIND:
        os.execve(sys.executable, sys.orig_argv, {**os.environ, VARIABLE: KIND})
