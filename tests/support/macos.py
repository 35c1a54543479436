"""Makes this Linux show processes as macOS does, as far as psutil and XNU's source say."""

import os
from types import SimpleNamespace

import psutil

from ledger import markers, process_status

# XNU leaves the environment out of KERN_PROCARGS2 for a restricted program, with no error.
APPLES = {"sh", "dash", "bash", "sleep", "env", "git"}
_BOOTED = 1_700_000_000


def pretend(patch, step=lambda: 0):
    """`patch` is like `setattr`. `step` returns how far the clock was set since psutil loaded."""
    kernel = psutil._psplatform.Process
    environ, since_boot = kernel.environ, kernel.create_time

    def hidden_environ(process):
        return {} if os.path.basename(process.exe()) in APPLES else environ(process)

    def create_time(process, monotonic=False):
        at_fork = _BOOTED + since_boot(process, monotonic=True)
        return at_fork if monotonic else at_fork + abs(step())

    patch(kernel, "environ", hidden_environ)
    patch(kernel, "create_time", create_time)
    for module in (markers, process_status):
        patch(module, "sys", SimpleNamespace(platform="darwin"))
