"""Keeps the markers of a process readable. A marker is a variable whose value is `1`.

macOS shows the environment of Apple's own programs, such as `sh` and `sleep`, to no other process.
It does show their arguments, so there a shell in the command's session has the markers as one.
"""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

# The sentinel is forked twice, so that a command which waits for all its children can end.
_SENTINEL = (
    "( (exec </dev/null >/dev/null 2>&1; cd /; while /bin/sleep 86400; do :; done) & ); "
    'shift; exec "$@"'
)
_PARENT = 'shift; "$@"; exit'


def with_sentinel(argv: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Wrap a command that starts a session, so that `end_marked` finds all of that session.

    The command keeps its pid. The sentinel outlives it, and so the caller must use `end_marked`.
    """
    return _wrapped(_SENTINEL, argv, env)


def with_parent(argv: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Wrap a command that starts a session, so that `end_marked` finds it for as long as it runs.

    To kill the command, kill its process group.
    """
    return _wrapped(_PARENT, argv, env)


def session_markers(process: psutil.Process) -> list[str]:
    """Return the markers of a process's whole session, if it is one of these shells."""
    words = process.cmdline() if sys.platform == "darwin" else []
    is_ours = len(words) > 4 and words[1] == "-c" and words[2] in (_SENTINEL, _PARENT)
    return words[4].split() if is_ours else []


def markers_in_use(prefix: str) -> set[str]:
    found: set[str] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            found.update(session_markers(process) or process.environ())
    return {name for name in found if name.startswith(prefix)}


def _wrapped(script: str, argv: Sequence[str], env: Mapping[str, str]) -> list[str]:
    if sys.platform == "darwin" and (markers := [name for name in env if env[name] == "1"]):
        return ["/bin/sh", "-c", script, "sh", " ".join(markers), *argv]
    return list(argv)
