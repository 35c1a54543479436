"""The report as one page, with its timeline. It loads nothing and has no script."""

import time
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files

from markupsafe import Markup

from orchestrator.plan.records import PlanRecords
from orchestrator.views.report import content, document
from orchestrator.views.report.document import tag
from orchestrator.views.report.sources import Sources
from orchestrator.views.report.timeline.chart import timeline

# A second defence, behind the escaping.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
# In a longer section an item shows its details on a click, unless something is wrong with it.
_MOST_UNFOLDED = 12


def report(records: PlanRecords, secrets: Mapping[str, str]) -> str:
    sources, now = Sources(records, secrets), time.time()
    sections = content.sections(sources)
    style = files("orchestrator.views.report").joinpath("page.css").read_text()
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{sources.title.text}: swarmlead report"),
        tag("style", Markup(style)),
    )
    main = [_section(each) for each in sections]
    if sources.history:
        chart = tag("section", tag("h2", "Timeline"), timeline(sources, now), id="timeline")
        main.insert(sum(each.urgent for each in sections), chart)
    made_at = f"{document.clock(now)} {document.zone(now)}"
    footer = tag("footer", f"Made by swarmlead from the plan's records, {made_at}.")
    body = tag("body", _header(sources, sections), tag("main", *main), footer)
    page = f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"
    # ASCII reads the same whatever the encoding of stdout.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _header(sources: Sources, sections: Iterable[document.ReportSection]) -> Markup:
    links = (tag("a", each.title, href=f"#{_anchor(each)}") for each in sections)
    return tag(
        "header",
        tag("h1", sources.title.text),
        tag("p", tag("bdi", sources.goal.text), class_="goal"),
        *(tag("p", *map(_part, line)) for line in (*content.summary(sources), *_delivery(sources))),
        tag("nav", *links),
    )


def _delivery(sources: Sources) -> Iterator[document.Line]:
    """Say what was published. The summary cannot, as it is written before publishing."""
    if done := sources.state.published:
        steps = {"Pushed to": done.remote, "Tagged": done.tag, "Proposed in": done.pull_request}
        yield from ((f"{step} ", sources.code(name)) for step, name in steps.items() if name)


def _section(section: document.ReportSection) -> Markup:
    count = len(section.items)
    heading = tag("h2", section.title, *[tag("small", f" {count}")] * (count > _MOST_UNFOLDED))
    listing = _list(section.items, folded=count > _MOST_UNFOLDED)
    if section.page_only:
        listing = tag("details", tag("summary", f"Show all {count}"), listing)
    look = "urgent" if section.urgent else None
    return tag("section", heading, listing, id=_anchor(section), class_=look)


def _anchor(section: document.ReportSection) -> str:
    return section.title.lower().replace(" ", "-")


def _list(items: Iterable[document.Item], *, folded: bool = False) -> Markup:
    return tag("ul", *(_item(each, folded) for each in items))


def _item(item: document.Item, folded: bool) -> Markup:
    line = [_part(part) for part in item.line]
    if not item.details:
        return tag("li", *line, id=item.anchor)
    wrong = any(isinstance(part, document.TaskOutcome) and part.tone == "bad" for part in item.line)
    shown = None if item.folded or (folded and not wrong) else ""
    details = tag("details", tag("summary", *line), _list(item.details), open=shown)
    return tag("li", details, id=item.anchor)


def _part(part: document.Part) -> str:
    match part:
        case document.Quote(style="block"):
            return tag("pre", part.text)
        case document.Quote(style="code"):
            return tag("code", part.text)
        case document.Quote():
            return tag("q", part.text)
        case document.TaskOutcome():
            return tag("strong", part.text, class_=part.tone)
    return part
