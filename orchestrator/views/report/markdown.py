"""The report as Markdown, which is also the body of a pull request."""

import re
from collections.abc import Iterable, Iterator, Mapping

from orchestrator.plan.records import PlanRecords
from orchestrator.text import one_line
from orchestrator.views.followed import FollowedPlan
from orchestrator.views.report.content import sections, summary
from orchestrator.views.report.document import Item, Line, Part, Quote, TaskOutcome
from orchestrator.views.report.sources import Sources

_LONGEST_QUOTE, _MOST_CHANGES = 1000, 30


def report(records: PlanRecords, secrets: Mapping[str, str]) -> str:
    return _report(Sources(FollowedPlan(records, secrets)))


def pull_request_parts(records: PlanRecords, secrets: Mapping[str, str]) -> dict[str, str]:
    """Return the report, and what fills the sections of a repository's template."""
    sources = Sources(FollowedPlan(records, secrets))
    titles = {task["id"]: task["title"] for task in records.ledger.contract["tasks"]}
    done = [task for task in sources.state.tasks.values() if task.phase == "done"]
    changes = [f"- {_part(sources.code(titles[t.id]))}" for t in done if not t.rule.needs_no_proof]
    proved = sum(task.landing.closed_by == "proved" for task in done)
    suite = next((e.suite for t in reversed(done) if (e := t.landing.evidence) and e.suite), None)
    testing = ["The gates of all tasks pass on this branch."]
    testing += [f"{_part(sources.code(suite))} is no worse than on the base."] if suite else []
    testing += [f"For {proved} of {len(changes)} tasks, a check fails without the change."]
    return {
        "summary": "\n".join([_part(sources.goal), "", *changes[:_MOST_CHANGES]]),
        "testing": " ".join([*testing, "The report below has the evidence."]),
        "report": _report(sources),
    }


def _report(sources: Sources) -> str:
    blocks = [f"# {_part(sources.title)}", _part(sources.goal), *map(_line, summary(sources))]
    for section in sections(sources):
        if not section.page_only:
            blocks += [f"## {section.title}", "\n".join(_bullets(section.items))]
    return "\n\n".join(blocks) + "\n"


def _bullets(items: Iterable[Item], indent: str = "") -> Iterator[str]:
    for each in items:
        yield f"{indent}- {_line(each.line)}"
        yield from _bullets(each.details, indent + "  ")


def _line(line: Line) -> str:
    return "".join(map(_part, line))


def _part(part: Part) -> str:
    match part:
        case Quote():
            return _code_span(part.text)
        case TaskOutcome():
            return f"**{part.text}**" if part.tone == "bad" else part.text
    return part


def _code_span(text: str) -> str:
    """Quote text as code, so that it cannot become a link, image, HTML or mention."""
    line = one_line(text, _LONGEST_QUOTE)
    ticks = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line or not line else f"`{line}`"
