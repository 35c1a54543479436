"""What this machine has room for."""

import functools
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

# Test runners and compilers use several cores by themselves, and lanes need some too.
_CORES_PER_SUITE, _BYTES_PER_SUITE = 2, 4 * 2**30


@functools.cache
def suites_that_fit() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min((cores or 1) // _CORES_PER_SUITE, memory // _BYTES_PER_SUITE))


def low_on_disk(folders: Iterable[Path], gigabytes: float) -> Path | None:
    """Return the first of these folders whose disk has less than that free."""
    present = filter(os.path.isdir, folders)
    return next((each for each in present if shutil.disk_usage(each).free < gigabytes * 1e9), None)
