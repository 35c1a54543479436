"""Finds and ends all the processes of one run, by a variable in their environment.

The variable's name is the marker, so a run inside another run carries both markers.
"""

import math
import os
import time
from collections.abc import Collection
from contextlib import suppress

import psutil


def end_marked(
    marker: str,
    *,
    grace: float = 1.0,
    patience: float = math.inf,
    descendants: bool = False,
    session: int | None = None,
) -> None:
    """End every process that has the variable `marker`, with its tree, until none is left.

    They are killed after `grace` seconds, and given up on after `patience`. The members of
    `session` count too and, with `descendants`, so do this process's own.
    """
    began, pause = time.monotonic(), 0.002
    asked: set[psutil.Process] = set()
    while found := _marked(marker, descendants, session, asked):
        if (waited := time.monotonic() - began) > patience:
            return
        for process in found:
            with suppress(psutil.Error):
                if waited >= grace:
                    process.kill()
                elif process not in asked:
                    # TERM lets git remove its lock files; a stopped process needs CONT to see it.
                    process.terminate()
                    process.resume()
        asked.update(found)
        time.sleep(pause)
        pause = min(pause * 2, 0.1)


def any_marked(marker: str) -> bool:
    return bool(_marked(marker, False, None, ()))


def _marked(
    marker: str, descendants: bool, session: int | None, known: Collection[psutil.Process]
) -> list[psutil.Process]:
    me = psutil.Process()
    ours = {*known, *(me.children(recursive=True) if descendants else ())}
    sessions: dict[psutil.Process, int] = {}
    for pid in set(psutil.pids()) - {me.pid, 0}:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            sessions[process] = os.getsid(pid)
            if marker in process.environ():
                ours.add(process)
    # One that cleared its environment is still in the session or the tree of one that did not.
    ours &= sessions.keys()
    leaders = {session, *(process.pid for process in ours if sessions[process] == process.pid)}
    ours |= {process for process, leader in sessions.items() if leader in leaders}
    children: dict[int, list[psutil.Process]] = {}
    for process in sessions if ours else ():
        with suppress(psutil.Error):
            children.setdefault(process.ppid(), []).append(process)
    tree = list(ours)
    for process in tree:
        tree += children.pop(process.pid, ())
    return list(filter(_can_be_ended, set(tree)))


def _can_be_ended(process: psutil.Process) -> bool:
    try:
        process.send_signal(0)  # Fails for what we may not signal, such as sudo's child.
        return process.status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, OSError):
        return False
