"""Keeps the list of the processes that wait to lead, and notices that nobody leads."""

import json
import math
import os
import time
from pathlib import Path
from typing import Literal, NamedTuple

from orchestrator.core import succession
from orchestrator.core.succession import Vacancy
from orchestrator.model import wire
from orchestrator.model.attempts import Pane
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import LeadStatus, PlanRecords
from orchestrator.system.clock import AwakeClock
from orchestrator.system.files import read_json, write_json
from orchestrator.system.processes import Process, own_command, start_detached

# A waiting process looks this often, and a lead shows that it lives this often, in seconds.
TICK = 0.5
BEAT = 1.0


class MemberOptions(NamedTuple):
    """What a process is started to do. Without `how`, it only stands by."""

    how: Literal["claim", "takeover"] | None = None
    reason: str | None = None
    account: str | None = None
    no_wait: bool = False
    # It came by `join`, and stays through pauses until the plan is done.
    joined: bool = False
    # It only checks, lands and publishes, and pauses when it would need an agent.
    without_agents: bool = False


class Waiter(NamedTuple):
    since: int
    process: Process
    address: str
    account: str | None
    # A deputy is started by a lead, and is ended once the plan is released.
    deputy: bool
    pane: Pane | None = None


def address_of(layout: Layout, process: Process, pane: Pane | None) -> str:
    return wire.address_of(pane.id) if pane else layout.lead_address(process.pid)


def enrol(
    layout: Layout, process: Process, account: str | None, *, deputy: bool, pane: Pane | None = None
) -> None:
    address = address_of(layout, process, pane)
    waiter = Waiter(time.time_ns(), process, address, account, deputy, pane)
    write_json(_file(layout, process), waiter._asdict(), replace=False)


def withdraw(layout: Layout, process: Process) -> None:
    _file(layout, process).unlink(missing_ok=True)


def waiters(layout: Layout) -> list[Waiter]:
    """Return the living ones in their order of succession: those in panes, then by start order."""
    found = []
    for entry in filter(None, map(read_json, layout.members.glob("*.json"))):
        pane = entry["pane"] and Pane(*entry["pane"])
        waiter = Waiter(**entry | {"process": Process(*entry["process"]), "pane": pane})
        if waiter.process.alive():
            found.append(waiter)
        else:
            withdraw(layout, waiter.process)
    return sorted(found, key=lambda waiter: (waiter.pane is None, waiter.since))


def able_waiters(layout: Layout) -> list[Waiter]:
    return [waiter for waiter in waiters(layout) if not waiter.process.frozen()]


def is_led(records: PlanRecords) -> bool:
    """Return whether a lead runs, or a deputy is about to take its place."""
    # The line is read first, because a process leaves it after its record as the lead.
    waiting, status = able_waiters(records.layout), records.lead_status()
    return status.occupied or bool(status.lead and not status.released and waiting)


def member_command(layout: Layout, options: MemberOptions) -> tuple[list[str], dict[str, str]]:
    arguments = str(layout.folder), json.dumps(options)
    command = own_command("orchestrator.app.member_process", *arguments)
    return command, {**os.environ, layout.mark("member"): "1"}


def start_member(layout: Layout, options: MemberOptions) -> Process:
    command, env = member_command(layout, options)
    return start_detached(command, layout.log_file, env)


class Deputies:
    """Keeps one process waiting, with growing delays if they keep dying."""

    def __init__(self, layout: Layout, no_wait: bool) -> None:
        self._layout, self._no_wait = layout, no_wait
        self._started_at = -math.inf
        self._delay = 0.0

    def ensure(self) -> list[Waiter]:
        lasted = time.monotonic() - self._started_at
        me = Process.current()
        able = [waiter for waiter in able_waiters(self._layout) if waiter.process != me]
        # A process in a pane dies with its terminal, and so may the lead.
        if all(waiter.pane for waiter in able) and lasted >= self._delay:
            self._delay = 0.25 if lasted > self._delay + 10 else min(self._delay * 2, 60)
            self._started_at = time.monotonic()
            deputy = start_member(self._layout, MemberOptions(no_wait=self._no_wait))
            # It is enrolled from here, so that it is in line while it still starts up.
            enrol(self._layout, deputy, None, deputy=True)
            return able_waiters(self._layout)
        return able

    def waiting(self) -> list[Waiter]:
        return [each for each in waiters(self._layout) if each.deputy]


def _file(layout: Layout, process: Process) -> Path:
    return layout.members / f"{process.pid}-{process.started}.json"


class VacancyWatch:
    """Times the lead's silence when asked every `TICK`. Time spent asleep does not count."""

    def __init__(self, layout: Layout) -> None:
        self._beat_file, self._clock = layout.beat_file, AwakeClock(TICK)
        self._seen: object = None
        self._since = 0.0

    def vacancy(self, status: LeadStatus) -> Vacancy | None:
        if status.lead is None or status.released:
            return None
        now, alive = self._clock.now(), status.occupied
        beat = self._beat_file.stat().st_mtime_ns if self._beat_file.exists() else 0
        if (status, alive, beat) != self._seen:
            self._seen, self._since = (status, alive, beat), now
        unchanged = now - self._since
        return succession.vacancy(status.lead, status.handover, alive=alive, unchanged=unchanged)
