"""Chooses the regions of each live view, and draws them from the plan as it is now."""

import threading
from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, urlencode

from markupsafe import Markup

from orchestrator.app.plans import has_member, open_records, task_named
from orchestrator.errors import WrongState
from orchestrator.lead.roster import is_led
from orchestrator.plan.layout import marker_file
from orchestrator.plan.records import PlanRecords
from orchestrator.system.files import file_stamp
from orchestrator.views.changes import Change, Changes
from orchestrator.views.followed import FollowedPlan
from orchestrator.views.page.rendering import Regions, Renderer
from orchestrator.views.page.review import Diff

_DIFFS_KEPT = 4


class View(NamedTuple):
    """`name` is `now`, `review`, `report` or `task`. The last three fields are for a task."""

    name: str
    token: str
    task: str = ""
    page: int = 1
    lane: int = 0

    @property
    def shows_lanes(self) -> bool:
        """Whether it changes as agents work, which the journal does not show."""
        return self.name in ("now", "task")


class _Addresses:
    is_live = True

    def __init__(self, token: str) -> None:
        self._token = token

    def task(self, name: str, **choices: int) -> str:
        return f"/tasks/{quote(name)}?{urlencode({'token': self._token, **choices})}"

    def view(self, name: str) -> str:
        return f"/{'' if name == 'now' else name}?{urlencode({'token': self._token})}"


class LiveViews:
    """Its methods block, and any thread may call them."""

    def __init__(self, records: PlanRecords) -> None:
        self._lock = threading.Lock()
        self._follow(records)

    def _follow(self, records: PlanRecords) -> None:
        self._records, self._identity = records, _identity(records)
        self._plan, self._changes = FollowedPlan(records), Changes(records)
        self._diffs: dict[tuple[Change, ...], tuple[Diff, dict[Hashable, Markup]]] = {}
        self._order: tuple[int, list[str]] = -1, []

    def stamp(self) -> Hashable:
        """Return a value that changes when the journal does, or when its lead comes or goes."""
        if (journal := file_stamp(self._records.layout.journal)) is None:
            # Restoring ends the plan's lanes, which is not for an open page to decide.
            raise WrongState("The plan's records are gone. Reload the page to restore them.")
        return journal, _identity(self._records) == self._identity and is_led(self._records)

    def page(self, view: View, **values: object) -> str:
        with self._lock:
            renderer = self._renderer(view)
            tab = "review" if view.name == "task" else view.name
            return renderer.page(self._regions(renderer, view), tab, **values)

    def regions(self, view: View) -> Regions:
        with self._lock:
            return self._regions(self._renderer(view), view)

    def _renderer(self, view: View) -> Renderer:
        if _identity(self._records) != self._identity:
            self._follow(open_records(self._records.layout.folder, only_to_read=True))
        self._plan.read_on()
        return Renderer(self._plan, self._changes, _Addresses(view.token))

    def _regions(self, renderer: Renderer, view: View) -> Regions:
        if view.name == "now":
            return renderer.regions("status", "needs", "lanes", "graph", "accounts", "news")
        status = renderer.regions("status")
        if view.name == "review":
            cards = renderer.review.cards(list(self._plan.state.tasks.values()))
            return status | {"tasks": renderer.region("tasks", cards=cards)}
        if view.name == "report":
            return status | renderer.report(_Addresses(view.token).task)
        return status | self._task(renderer, view)

    def _task(self, renderer: Renderer, view: View) -> Regions:
        tasks = self._plan.state.tasks
        task = task_named(self._plan.state, view.task)
        (card,) = renderer.review.cards([task])
        order = self._review_order(renderer)
        at = order.index(task.id)
        before, after = (tasks[order[n]] if 0 <= n < len(order) else None for n in (at - 1, at + 1))
        return {
            "task": renderer.region("task", card=card, before=before, after=after),
            "diff": self._diff(renderer, view, tuple(card.changes)),
            "conversation": renderer.region("conversation", task=task, lane=view.lane),
        }

    def _review_order(self, renderer: Renderer) -> list[str]:
        if self._order[0] != len(self._plan.history):
            cards = renderer.review.cards(list(self._plan.state.tasks.values()))
            self._order = len(self._plan.history), [card.task.id for card in cards]
        return self._order[1]

    def _diff(self, renderer: Renderer, view: View, changes: tuple[Change, ...]) -> Markup:
        """A commit never changes, so each page of it is highlighted once."""
        if changes not in self._diffs:
            latest = [*self._diffs.items(), (changes, (renderer.review.diff(changes), {}))]
            self._diffs = dict(latest[-_DIFFS_KEPT:])
        diff, drawn = self._diffs[changes]
        task, page = task_named(self._plan.state, view.task), min(view.page, len(diff.pages))
        can_comment = not {"reopen", "answer"}.isdisjoint(renderer.review.actions(task))
        if (
            key := (task.id, task.closed, len(task.landing.landed), page, can_comment, view.token)
        ) not in drawn:
            values = {"task": task, "page": page, "can_comment": can_comment}
            drawn[key] = renderer.region("diff", diff=diff, **values)
        return drawn[key]


def _identity(records: PlanRecords) -> Hashable:
    """It changes if the records are restored or taken back, or if nobody syncs them any more."""
    layout = records.layout
    with suppress(FileNotFoundError):
        files = file_stamp(marker_file(layout.folder)), layout.journal.stat().st_ino
        return files, layout.host and has_member(records)
    return None
