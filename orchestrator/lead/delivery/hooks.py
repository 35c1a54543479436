"""Runs `on_event`. An event's id depends only on the records, so every lead knows it."""

import hashlib
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from orchestrator.core.state import State
from orchestrator.lead.fence import Fence
from orchestrator.lead.lane_services import LaneServices
from orchestrator.model import Json
from orchestrator.system.files import read_json, write_json
from orchestrator.system.processes import own_command, start_detached
from orchestrator.text import utc


def current_events(state: State) -> Iterator[Json]:
    for each in state.escalations():
        fields = {"task": each.task, "class": each.escalation, "needs": each.needs}
        yield _event("escalation", each.at, [each.at, each.account], fields)
    for task in state.tasks.values():
        if task.waiting and task.waiting.for_developer:
            fields = {"task": task.id, "needs": task.waiting.reason}
            yield _event("waiting", task.waiting.at, [task.attempts], fields)
    if parked := state.parked:
        fields = {"reason": parked.reason, "until": utc(parked.until) if parked.until else None}
        causes = [len(state.launches), *(each.at for each in state.escalations())]
        yield _event("parked", parked.at, causes, fields)
    if state.done:
        skipped = [task.id for task in state.tasks.values() if task.skipped]
        result: Json = {"commit": state.proven and state.proven.commit, "skipped": skipped}
        result |= {name: getattr(state.published, name, None) for name in ("tag", "pull_request")}
        yield _event("done", time.time(), [], result)


class Hooks:
    def __init__(self, local: LaneServices) -> None:
        self._plan, self._layout = local.plan, local.plan.layout
        self._environment = local.environment
        self._folder = self._layout.folder / "swarm" / "events"
        self._lock = threading.Lock()
        self._announced: set[str] = set()

    def news(self, state: State, *, done: bool = False) -> list[Json]:
        """Return each event once. A plan is `done` only after its branch has been surveyed."""
        current = current_events(state) if self._plan.settings.on_event else ()
        found = [each for each in current if done or each["event"] != "done"]
        news = [each for each in found if each["id"] not in self._announced]
        self._announced.update(each["id"] for each in news)
        return news

    def finish(self, state: State, fence: Fence, *, done: bool) -> None:
        """Fire any event that the term's jobs did not get to before it closed."""
        self._announced.clear()
        self.fire(self.news(state, done=done), fence)

    def fire(self, events: Iterable[Json], fence: Fence) -> None:
        """Wait until the command has run for these events, and warn of each that it failed."""
        with suppress(OSError):
            self._fire(events, fence)

    def _fire(self, events: Iterable[Json], fence: Fence) -> None:
        command, layout = self._plan.settings.on_event, self._layout
        if command is None:
            return
        plan = {"format": 1, "plan": layout.folder.name, "dir": str(layout.folder)}
        with self._lock, fence.held():
            for event in events:
                if not any(self._folder.glob(f"*-{event['id']}.json")):
                    number = len(list(self._folder.glob("*.json"))) + 1
                    path = self._folder / f"{number:06d}-{event['id']}.json"
                    write_json(path, {**plan, "branch": layout.branch, **event})
            paths = [path.with_suffix(".result") for path in self._folder.glob("*.json")]
            if not (unsettled := [p for p in paths if not p.exists() or read_json(p)]):
                return
            was = {path: read_json(path) for path in unsettled}
            arguments = (str(self._folder), str(layout.repo), command)
            announcer = start_detached(
                own_command("orchestrator.lead.delivery.announcer", *arguments),
                layout.log_file,
                self._environment.for_plan(self._environment.logins.neutral_env()),
            )
        while announcer.alive():
            time.sleep(0.02)
        for path in unsettled:
            if (problem := read_json(path)) and problem != was[path]:
                self._plan.warn(f"on_event {problem}; see {path.with_suffix('.log')}")


def _event(kind: str, moment: float, causes: list[Any], fields: Json) -> Json:
    digest = hashlib.sha256(ascii([kind, causes, fields]).encode()).hexdigest()[:16]
    return {"event": kind, "id": digest, "at": utc(moment), **fields}
