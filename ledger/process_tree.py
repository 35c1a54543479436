"""Finds and ends all the processes of one run, by a variable in their environment.

The variable's name is the marker, so a run inside another run carries both markers.
"""

import math
import os
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import psutil

from ledger.markers import session_markers


class _Found(NamedTuple):
    processes: list[psutil.Process]
    # All members of these sessions are among them.
    sessions: set[int]
    # These are sentinels and their `sleep`, which do no work.
    idle: set[psutil.Process]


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
    sessions = set() if session is None else {session}

    def look() -> _Found:
        found = _marked(marker, descendants, sessions, asked)
        # One that forks and ends during a scan hides both itself and its child from that scan.
        is_sure = found.processes or not asked
        return found if is_sure else _marked(marker, descendants, sessions, asked)

    while (found := look()).processes:
        if (waited := time.monotonic() - began) > patience:
            return
        for process in found.processes:
            with suppress(psutil.Error):
                if waited >= grace:
                    process.kill()
                elif process not in asked:
                    # TERM lets git remove its lock files; a stopped process needs CONT to see it.
                    process.terminate()
                    process.resume()
        asked.update(found.processes)
        # What proved that a session is ours may be the first of it to end.
        sessions = found.sessions
        time.sleep(pause)
        pause = min(pause * 2, 0.1)


def any_marked(marker: str) -> bool:
    found = _marked(marker, False, (), ())
    return not found.idle.issuperset(found.processes)


def _marked(
    marker: str, descendants: bool, leaders: Collection[int], known: Collection[psutil.Process]
) -> _Found:
    me, ours = os.getpid(), set(known)
    sessions: dict[psutil.Process, int] = {}
    shells: set[psutil.Process] = set()
    for pid in set(psutil.pids()) - {me, 0}:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            sessions[process] = os.getsid(pid)
            if marker in session_markers(process):
                shells.add(process)
            elif marker in process.environ():
                ours.add(process)
    ours &= sessions.keys()
    whole = {*leaders, *map(sessions.__getitem__, shells)} & set(sessions.values())
    children: dict[int, list[psutil.Process]] = {}
    for process in sessions if ours or whole or descendants else ():
        with suppress(psutil.Error):
            children.setdefault(process.ppid(), []).append(process)
    sentinels = [each for each in shells if sessions[each] != each.pid]
    idle = {*sentinels, *(child for each in sentinels for child in children.get(each.pid, ()))}
    # psutil's own list of children compares start times, which a step of the clock upsets.
    ours |= set(_with_descendants(children.get(me, []) if descendants else [], children))
    # One that cleared its environment is still in the session or the tree of one that did not.
    whole |= {process.pid for process in ours if sessions[process] == process.pid}
    ours |= {process for process, leader in sessions.items() if leader in whole}
    alive = list(filter(_can_be_ended, set(_with_descendants(ours, children))))
    return _Found(alive, whole & {sessions[process] for process in alive}, idle)


def _with_descendants(
    roots: Collection[psutil.Process], children: dict[int, list[psutil.Process]]
) -> list[psutil.Process]:
    tree, rest = list(roots), dict(children)
    for process in tree:
        tree += rest.pop(process.pid, ())
    return tree


def _can_be_ended(process: psutil.Process) -> bool:
    try:
        process.send_signal(0)  # Fails for what we may not signal, such as sudo's child.
        return process.status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, OSError):
        return False
