"""Starts and follows the plans of other repositories. Their tasks are never ours to run."""

import os
import shlex
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from orchestrator.core import facts
from orchestrator.core.events import Emit, Noted
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.errors import CommandError
from orchestrator.lead.fence import Fence
from orchestrator.lead.lane_services import LaneServices
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.lead.roster import is_led
from orchestrator.mail.spool import Spool
from orchestrator.plan.children import DONE_WITHOUT, child_repository, child_settings, manifest
from orchestrator.plan.layout import Layout, marker_file
from orchestrator.plan.logins import variables_read_by
from orchestrator.plan.records import PlanRecords
from orchestrator.system.clock import AwakeClock
from orchestrator.system.files import write_file
from orchestrator.system.processes import own_command, spawn
from orchestrator.system.store_login import VARIABLE, login_variables
from orchestrator.system.waiting import in_thread
from orchestrator.system.wakeup import Wakeup, journal_wakeups

_SAFETY_POLL = 2
_PAUSE_SECONDS = 60


class Children:
    def __init__(self, local: LaneServices, state: State, *, no_wait: bool) -> None:
        self._plan, self._layout, self._fence = local.plan, local.plan.layout, local.fence
        self._environment, self._state, self._no_wait = local.environment, state, no_wait
        # A starter outlives the job that began it, and so may start a child that is on no record.
        self._starting: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._started: dict[str, str] = {}

    async def follow(self, name: str, emit: Emit) -> facts.ChildDone:
        task, started_at = self._state.tasks[name], 0.0
        if task.child.started is None or not marker_file(Path(task.child.started.folder)).exists():
            started_at = await self._start(task, emit)
        assert task.child.started is not None
        records = await in_thread(_open, task.child.started.folder)
        with Wakeup(journal_wakeups(records.layout.mail)) as wakeup:
            while True:
                # Without this order, a plan that ends between the two reads would look abandoned.
                led = await in_thread(is_led, records)
                child = await in_thread(_state_of, records)
                blockers = _blockers(await in_thread(records.history))
                for text in _milestones(child, blockers):
                    if text not in task.child.milestones:
                        await emit(Noted(facts.Milestone(task=name, text=text)))
                if child.done and not led:
                    pin = await in_thread(_pin, records.layout, child)
                    await self._write_manifest({name: pin})
                    return facts.ChildDone(task=name, pin=pin)
                # A child that has stopped goes on only once the developer has been back.
                wanted_at = max(self._state.claimed_at, task.retries.afresh_at)
                if not led and (child.released is None or child.released.at < wanted_at):
                    if started_at > wanted_at:
                        log = records.layout.log_file
                        raise CommandError(f"its child's lead is lost; see {log}")
                    started_at = await self._start(task, emit)
                    continue
                reason = None
                if not led or self._is_stuck(child):
                    reason = _why_stuck(records.layout, child, blockers)
                waiting = facts.Waiting(task=name, reason=reason, for_developer=bool(reason))
                await emit(Noted(waiting))
                await wakeup.woken(_SAFETY_POLL)
                await anyio.sleep(0.1)

    def pause(self, tasks: Iterable[Task], fence: Fence) -> None:
        running = []
        for folder in filter(None, map(self._folder_once_started, tasks)):
            with suppress(*EXPECTED_ERRORS), fence.held():
                if is_led(records := _open(folder)):
                    Spool(records.layout.mail).post("pause", epoch=records.layout.epoch())
                    running.append(records)
        clock = AwakeClock(1)
        for records in running:
            with Wakeup(journal_wakeups(records.layout.mail)) as wakeup:
                while is_led(records) and clock.now() < _PAUSE_SECONDS:
                    wakeup.wait(0.5)

    def _folder_once_started(self, task: Task) -> str | None:
        if not task.rule.has_child or task.child.pin:
            return None
        if self._starting[task.id].acquire(timeout=_PAUSE_SECONDS):
            self._starting[task.id].release()
        return self._started.get(task.id, task.child.started.folder if task.child.started else None)

    def _is_stuck(self, child: State) -> bool:
        """Return whether the child is parked, other than for a reset that we may wait for."""
        parked = child.parked
        return bool(parked and (parked.until is None or child.escalations() or self._no_wait))

    async def _start(self, task: Task, emit: Emit) -> float:
        go_ahead = facts.GoAhead(
            parent=self._layout.folder.name, workspace=self._layout.token, pins=self._pins(task)
        )

        def start() -> None:
            with self._starting[task.id]:
                self._started[task.id] = self._run_starter(task.id, go_ahead)

        await in_thread(start)
        await emit(Noted(facts.Child(task=task.id, folder=self._started[task.id])))
        await self._write_manifest({})
        assert task.child.started is not None
        return task.child.started.at

    def _pins(self, task: Task) -> dict[str, facts.Pin]:
        """Return the versions of the children that this task depends on."""
        earlier, line = set[str](), list(task.rule.needs)
        while line:
            if (name := line.pop()) not in earlier:
                earlier.add(name)
                line += self._state.tasks[name].rule.needs
        return {name: pin for name in sorted(earlier) if (pin := self._state.tasks[name].child.pin)}

    def _run_starter(self, task: str, go_ahead: facts.GoAhead) -> str:
        repo = child_repository(self._layout.repo, self._plan.settings, task)
        own = {VARIABLE, *login_variables(), *variables_read_by(child_settings(repo))}
        env = self._environment.logins.neutral_env()
        env |= {name: value for name, value in os.environ.items() if name in own}
        arguments = (go_ahead.statement(), *["no-wait"] * self._no_wait)
        # With a mark of ours, its lead would be ended at our next takeover.
        env = {k: v for k, v in env.items() if not k.startswith(self._layout.mark(""))}
        with self._fence.held():
            starter = spawn(own_command("orchestrator.app.child_process", *arguments), repo, env)
        output, errors = starter.communicate()
        if starter.returncode:
            raise CommandError(f"its child cannot start: {errors.decode(errors='replace').strip()}")
        return os.fsdecode(output).removesuffix("\n")

    async def _write_manifest(self, new_pins: dict[str, facts.Pin]) -> None:
        """Write the list of child plans, unless DWP wrote the plan and keeps its own."""
        if not self._plan.settings.plan:
            text = manifest(self._layout, self._plan.settings, self._state, new_pins)
            path = self._layout.folder / "ORCHESTRATOR_MANIFEST.md"
            await in_thread(self._fence.write, write_file, path, text, mode=0o644)


def has_running_child(state: State) -> bool:
    for task in state.tasks.values():
        with suppress(*EXPECTED_ERRORS):
            if task.awaits_child and (child := task.child.started) and is_led(_open(child.folder)):
                return True
    return False


def _open(folder: str) -> PlanRecords:
    return PlanRecords(Layout(Path(folder)))


def _state_of(records: PlanRecords) -> State:
    """Return a child's state. Damaged records fail only its task, and not the lead."""
    try:
        return records.state()
    except ValueError as error:
        see = shlex.join(["swarmlead", "status", "--plan", str(records.layout.folder)])
        raise CommandError(f"its child's records cannot be read; run: {see}") from error


def _blockers(history: Sequence[facts.Fact]) -> dict[str, facts.Blocked]:
    """Return the child's escalations, each under a text that no earlier one has."""
    found, times = {}, Counter[str]()
    for fact in history:
        if isinstance(fact, facts.Blocked):
            times[who := fact.task or "its plan"] += 1
            again = f", blocker {times[who]}" if times[who] > 1 else ""
            found[f"{who} needs you ({fact.escalation}{again})"] = fact
    return found


def _milestones(child: State, blockers: Iterable[str]) -> Iterator[str]:
    """Yield the child's progress by name only, so that none of its content is recorded here."""
    yield from (f"{task.id} is {task.phase}" for task in child.tasks.values() if task.closed)
    yield from blockers
    if child.done and (skipped := [task.id for task in child.tasks.values() if task.skipped]):
        yield DONE_WITHOUT + ", ".join(skipped)
    if child.published and child.published.tag:
        yield f"it is tagged {child.published.tag}"


def _why_stuck(layout: Layout, child: State, blockers: Mapping[str, facts.Blocked]) -> str:
    state = "is parked" if child.parked else "is stopped"
    standing = [text for text, fact in blockers.items() if fact in child.escalations()]
    if child.parked and standing:
        state += f", as {standing[-1]}"
    verb = "status" if child.parked else "run"
    see = shlex.join(["swarmlead", verb, "--plan", str(layout.folder)])
    return f"its child plan {layout.folder.name} {state}; run: {see}"


def _pin(layout: Layout, child: State) -> facts.Pin:
    commit = child.proven.commit if child.proven else layout.base
    published = child.published
    return facts.Pin(
        version=(published and published.tag) or commit,
        commit=commit,
        repo=(published and published.remote) or str(layout.repo),
    )
