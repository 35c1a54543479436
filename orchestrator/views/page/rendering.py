"""Fills the templates. A page is a row of regions, each of which can be sent again by itself."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Protocol

import jinja2
from markupsafe import Markup

from orchestrator.core.tasks import Task
from orchestrator.plan.records import PlanRecords
from orchestrator.text import span
from orchestrator.views.changes import Changes
from orchestrator.views.followed import FollowedPlan
from orchestrator.views.page import conversation, graph, patch, risk
from orchestrator.views.page.now import Now
from orchestrator.views.page.review import MOST_LINES, Card, Diff, Review
from orchestrator.views.report import content, document
from orchestrator.views.report.sources import Sources
from orchestrator.views.report.timeline.chart import timeline

Regions = dict[str, Markup]
# A second defence, behind the escaping.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_SAVED_LINES, _SAVED_DIFFS = 20_000, 100


class Links(Protocol):
    # A live page has buttons where a saved one has commands.
    is_live: bool

    def task(self, name: str, **choices: int) -> str: ...

    def view(self, name: str) -> str: ...


class _Anchors:
    is_live = False

    def task(self, name: str, **choices: int) -> str:
        return f"#{name}"

    def view(self, name: str) -> str:
        return f"#{name}"


class Renderer:
    """It draws the plan as it is at one moment."""

    def __init__(self, plan: FollowedPlan, changes: Changes, links: Links) -> None:
        sources = self.sources = Sources(plan, for_sharing=not links.is_live)
        self.review, self._links = Review(sources, changes), links
        self._known = {"sources": sources, "now": Now(sources, time.time())}
        self._known |= {"review": self.review, "links": links}

    def region(self, name: str, **values: object) -> Markup:
        return Markup(_templates().get_template(f"{name}.html").render(self._known, **values))

    def regions(self, *names: str) -> Regions:
        return {name: self.region(name) for name in names}

    def report(self, link_to_task: Callable[[str], str]) -> Regions:
        # The page has its own form of these two.
        own = (content.NEEDS, content.TASKS)
        sections = [each for each in content.sections(self.sources) if each.title not in own]
        chart = timeline(self.sources, time.time(), link_to_task) if self.sources.history else None
        return {"report": self.region("report", sections=sections, timeline=chart)}

    def page(self, regions: Regions, view: str, **values: object) -> str:
        return self.region("page", regions=regions, view=view, **values)


def saved(records: PlanRecords, secrets: Mapping[str, str]) -> str:
    """Return all views as one file, which loads nothing and has no script."""
    plan, links = FollowedPlan(records, secrets), _Anchors()
    renderer = Renderer(plan, Changes(records), links)
    tasks: list[Task] = list(plan.state.tasks.values())
    cards = list(_with_diffs(renderer.review, renderer.review.cards(tasks)))
    regions = renderer.regions("status", "needs", "graph", "accounts")
    regions |= {"review": renderer.region("saved_tasks", cards=cards)}
    page = renderer.page(regions | renderer.report(links.task), "saved", policy=POLICY)
    # ASCII reads the same whatever the encoding of stdout.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _with_diffs(review: Review, cards: Iterable[Card]) -> Iterator[tuple[Card, Diff | None]]:
    lines, diffs = _SAVED_LINES, _SAVED_DIFFS
    for card in cards:
        fits = bool(card.changes and diffs) and card.lines <= lines
        if fits:
            lines, diffs = lines - card.lines, diffs - 1
        yield card, review.diff(card.changes) if fits else None


@cache
def asset(name: str) -> Markup:
    return Markup(files(__package__).joinpath(name).read_text(encoding="utf-8"))


def _clock(moment: float, form: str = "%H:%M:%S") -> str:
    return time.strftime(form, time.localtime(moment))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {"span": span, "clock": _clock, "counted": document.counted}
    templates.filters["grouped"] = "{:,}".format
    templates.tests["quote"] = lambda part: isinstance(part, document.Quote)
    templates.tests["outcome"] = lambda part: isinstance(part, document.TaskOutcome)
    helpers: dict[str, Any] = {"asset": asset, "summary": content.summary, "zone": document.zone}
    helpers |= {"highlighted": patch.highlighted, "turns": conversation.turns}
    limits = {"SERIOUS": risk.SERIOUS, "MOST_LINES": MOST_LINES}
    templates.globals |= helpers | limits | {"NODE": (graph.WIDTH, graph.HEIGHT)}
    return templates
