"""Tells the developer's desktop, once, when the plan is done or needs them."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from subprocess import DEVNULL, Popen, TimeoutExpired
from typing import NamedTuple

from orchestrator.core.facts import ReleaseReason
from orchestrator.core.reports import without_capacity_line
from orchestrator.core.state import State
from orchestrator.lead.delivery.desktop import find_notifier
from orchestrator.lead.delivery.hooks import current_events
from orchestrator.lead.environment import Environment
from orchestrator.lead.roster import BEAT
from orchestrator.lead.terminal import Presence
from orchestrator.model.mail import LEAD
from orchestrator.system.files import write_file
from orchestrator.system.processes import spawn
from orchestrator.system.waiting import every, in_thread
from orchestrator.text import one_line

# A desktop's service may have to start first. The end of a run waits less for it.
_PATIENCE, _LAST_PATIENCE = 30, 2


class Notice(NamedTuple):
    # This is the id of its event, which every lead knows.
    id: str
    event: str
    text: str


def notices(state: State, released: ReleaseReason | None = None) -> Iterator[Notice]:
    """Yield what the developer should hear of now. `released` is why the term has ended."""
    for ask in state.open_asks.values():
        if ask.sender_task and LEAD in ask.to:
            yield Notice(
                ask.id, "ask", f"{ask.sender_task} asks: {without_capacity_line(ask.text)}"
            )
    events = list(current_events(state))
    has_cause = any(each["event"] in ("escalation", "waiting") for each in events)
    for each in events:
        event, task = each["event"], state.tasks.get(each.get("task") or "")
        if event == "escalation":
            yield Notice(each["id"], event, f"{each['task'] or 'The plan'}: {each['needs']}")
        elif event == "waiting" and task and not (task.awaits_child and task.child.started):
            # A child plan has told of its own needs.
            yield Notice(each["id"], event, f"{task.id}: {each['needs']}")
        elif event == "parked" and not has_cause and (released == "parked" or not each["until"]):
            # While a lead waits for a reset, the plan goes on by itself.
            yield Notice(each["id"], event, each["reason"])
        elif event == "done" and released == "done" and state.go_ahead is None:
            done = sum(task.phase == "done" for task in state.tasks.values())
            progress = f"{done} of {len(state.tasks)} tasks are on {state.rules.branch}"
            yield Notice(each["id"], event, f"{progress}. Review them with: swarmlead web")


class Notifications:
    """No failure here reaches the lead, and none of the plan's work waits for the desktop."""

    def __init__(self, environment: Environment, state: State, presence: Presence) -> None:
        self._environment, self._state, self._presence = environment, state, presence
        self._env = environment.logins.neutral_env()
        self._notifier, self._layout = find_notifier(self._env), environment.plan.layout
        self._seen: set[str] = set()
        self._starting = threading.Lock()

    async def keep_up(self) -> None:
        """Look once a beat, so that needs which come together share one notification."""

        async def look() -> None:
            if news := [each for each in self._due(None) if each.id not in self._seen]:
                self._seen.update(each.id for each in news)
                await in_thread(self._send, news, at_end=False)

        if self._notifier:
            await every(BEAT, look)

    def finish(self, why: ReleaseReason) -> None:
        """Send what is left once the plan is released."""
        self._send(self._due(why), at_end=True)

    def _due(self, released: ReleaseReason | None) -> list[Notice]:
        is_on = self._notifier and self._environment.plan.settings.notify
        return list(notices(self._state, released)) if is_on else []

    def _send(self, due: Sequence[Notice], *, at_end: bool) -> None:
        if not due:
            return
        shown = [each for each in due if at_end or each.event == "escalation"]
        shown = shown if shown and self._presence.notifies() else []
        with suppress(OSError):
            # The process must not end between another thread's mark and its start of the program.
            with self._starting:
                news = [each for each in due if self._mark(each) and each not in shown]
                program = self._start(news) if news else None
            if program:
                _wait_or_end(program, _LAST_PATIENCE if at_end else _PATIENCE)

    def _mark(self, notice: Notice) -> bool:
        """Return whether this lead is the first on this machine to come to the event."""
        return write_file(self._layout.home / "notified" / notice.id, "", replace=False)

    def _start(self, news: Sequence[Notice]) -> Popen[bytes]:
        assert self._notifier is not None
        is_done = all(each.event == "done" for each in news)
        title = f"swarmlead: {self._layout.name} {'is done' if is_done else 'needs you'}"
        more = f" (and {len(news) - 1} more)" if news[1:] else ""
        body = one_line(self._environment.redact(news[0].text), 240) + more
        return spawn(self._notifier(title, body), "/", self._env, stdout=DEVNULL, stderr=DEVNULL)


def _wait_or_end(program: Popen[bytes], patience: float) -> None:
    try:
        program.wait(patience)
    except TimeoutExpired:
        program.kill()
        program.wait()
