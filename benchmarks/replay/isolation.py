"""A network namespace that has only loopback, outside which no real CLI may start."""

import os
import shutil
import subprocess
import sys

from orchestrator.errors import BadInput
from tests.agents.isolation import why_not

_OUTER = "REPLAY_OUTER_NETWORK"
_NAMESPACE = "/proc/self/ns/net"
_LOOPBACK_UP = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"'


def enter_own_network() -> None:
    """Starts this program again in a new namespace, and returns only there."""
    if outer := os.environ.get(_OUTER):
        if outer == os.readlink(_NAMESPACE):
            raise BadInput(f"this is not a new network namespace; unset {_OUTER}")
        if reason := why_not():
            raise BadInput(reason)
        return
    isolate, as_caller = ["unshare", "--net"], []
    if os.getuid() != 0:
        isolate += ["--map-root-user"]
        # Root only to bring loopback up: the CLIs must see the real user.
        as_caller = ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
    if not shutil.which("unshare") or subprocess.run([*isolate, "true"]).returncode:
        raise BadInput("a real CLI needs Linux, `unshare`, and root or user namespaces")
    again = [*as_caller, sys.executable, *sys.orig_argv[1:]]
    env = os.environ | {_OUTER: os.readlink(_NAMESPACE)}
    os.execvpe("unshare", [*isolate, "sh", "-c", _LOOPBACK_UP, "sh", *again], env)
