"""Reads the README of a Deep Work Plan, whose tasks are in linked files or in its own sections."""

import re
from collections.abc import Iterator

from orchestrator.drafting.task_lists.listing import Entry, Listing, Sequence
from orchestrator.drafting.task_lists.markdown_tasks import (
    Surroundings,
    bare_title,
    entry_of,
    links_in,
    only_checks,
)
from orchestrator.drafting.task_lists.markdown_tree import Outline, OutlineItem
from orchestrator.drafting.task_lists.mentions import Mention, mentions_in
from orchestrator.drafting.task_lists.references import References
from orchestrator.drafting.task_lists.source import MOST_TASKS, Source
from orchestrator.errors import BadInput

_TASK = re.compile(r"Task (\d{1,4}[a-z]?)\b[\s:.)\u2013\u2014-]*")
_TASK_FILE = re.compile(r"(?:.*/)?(\d{1,4}[a-z]?)\.task_[^/]*\.md")
# The anchor or the file that a title may end with.
_POINTER = re.compile(r"(?:[{(][\w :]{0,30}#[\w-]+[})]|See: .*|\(?\b\d+\.task_\S+)$")
_LITE = re.compile(r"Plan Format\W{1,8}Lite\b")
_PARALLEL = re.compile(r"^\|[ *]*+Parallel\b[^|\n]*+\|([^|\n]{1,200})\|", re.M)
# These have the agent tick boxes, write logs and commit. The lead keeps the records instead.
_BOOKKEEPING = re.compile(
    r"execution (?:checklist|rules)|completion (?:& |and )?log|plan status|quick reference"
    r"|team agents",
    re.I,
)
_CLOSING = re.compile(r"security review|skills (?:&|and) agents discovery|executive report", re.I)
_SURFACE_FIELD = re.compile(
    r"\b(planned(?: surface)?|actual(?: surface)?|(?:affected )?consumers|risk(?: class)?"
    r"|test mapping(?: used)?|selected gate(?: and reason)?)(?: \([^()\n]{0,60}\))?\*{0,2}:",
    re.I,
)
_CHECK = re.compile(
    r"\b(?:tests?|pytest|unittest|vitest|jest|bats|rspec|check|typecheck|lint|eslint|ruff|mypy"
    r"|shellcheck|tsc|vet|clippy|build)\b"
)
# These never end, change files, have a blank to fill in, or print something for a person to judge.
_NO_GATE = re.compile(
    r"\b(?:dev|watch|serve|start|preview|fix|install)\b|[{<]\w|&$"
    r"|^(?:ls|cat|echo|grep|rg|find|git|head|tail|wc|curl|rm|mkdir)\b"
)
_SCRIPT = re.compile(r"^\s*+(?:(?:cd|export|source|for|while|if|case)\b(?!.*&&)|\w+=\S*$)|<<", re.M)


def read(source: Source) -> Listing | None:
    outline = source.outline
    items = _index(outline)
    sections = {_label(e): e for e in outline.items if e.kind == "heading" and _label(e)}
    links = {each: _task_link(outline, each) for each in items}
    if not (any(links.values()) or (sections and _LITE.search(source.text))):
        return None
    if len(items) > MOST_TASKS:
        raise source.too_large(f"{MOST_TASKS:,} tasks")
    items = items or list(sections.values())
    around = Surroundings(outline, [*items, *sections.values(), *_bookkeeping(outline)])
    listing = Listing(tool="DWP", goal=around.goal())
    labels = [_label(each, links.get(each)) for each in items]
    references = References(r"\d{1,4}[a-z]?\b", labels)
    rows = enumerate(_PARALLEL.findall(source.text)[:100], 1)
    groups = {label: row for row, cell in rows for label in references.labels(cell)}
    sequence, last_group = Sequence(), None
    for item, label in zip(items, labels, strict=True):
        if item.done:
            listing.add_done(label)
            continue
        if link := links.get(item):
            file = source.find(link)
            if file is None:
                problem = source.not_beside(link, item.start + 1)
                raise BadInput(f"{problem}; put the task's file there, or remove the link")
            page = Outline(source.read_linked(file))
            body = page.root
        else:
            page, body = outline, sections.pop(label, item)
        entry = listing.add(_entry(item, label, page, body))
        entry.context = around.context(item)
        if groups.get(label) != last_group:
            sequence.wait()
        sequence.add(entry, parallel=label in groups)
        last_group = groups.get(label)
    if source.find("contract.json"):
        advice = f'plan = "{source.path.parent}" in place of its goal and tasks'
        listing.remarks.append(f"to run this plan by its contract, give swarm.toml {advice}")
    return listing


def _label(item: OutlineItem, link: str | None = None) -> str:
    found = _TASK.match(item.title) or _TASK_FILE.fullmatch(link or "")
    return found[1] if found else ""


def _task_link(outline: Outline, item: OutlineItem) -> str | None:
    return next(filter(_TASK_FILE.fullmatch, links_in(outline.text(item))), None)


def _index(outline: Outline) -> list[OutlineItem]:
    """Return the checkboxes of the task list. A later one with the same number is a status."""
    first: dict[str, OutlineItem] = {}
    for item in outline.items:
        if item.boxed and item.kind != "heading":
            first.setdefault(_label(item, _task_link(outline, item)), item)
    return [item for label, item in first.items() if label]


def _bookkeeping(page: Outline, within: OutlineItem | None = None) -> list[OutlineItem]:
    headings = (each for each in (within or page.root).descendants() if each.kind == "heading")
    return [each for each in headings if _BOOKKEEPING.match(bare_title(each))]


def _entry(item: OutlineItem, label: str, page: Outline, body: OutlineItem) -> Entry:
    start = _TASK.match(item.title)
    title = item.title[start.end() if start else 0 :].partition("\n")[0]
    if not title or title.startswith("See:") or _TASK_FILE.fullmatch(title):
        title = _TASK.sub("", page.top.title, 1) if body is page.root else ""
    title = _POINTER.sub("", title).rstrip(" -\u2014")
    entry = entry_of(label, title, page.text(body, _bookkeeping(page, body)) or item.title)
    entry.only_checks = only_checks(title) or bool(_CLOSING.match(title))
    for text in _parts(page, body, "validation"):
        entry.gates += _gates(text)
    for name in ("touched surface", "files owned"):
        entry.mentions += [each for text in _parts(page, body, name) for each in _surface(text)]
    return entry


def _parts(page: Outline, body: OutlineItem, name: str) -> Iterator[str]:
    """Yield the text of a task's part, which has a heading or starts with its name in bold."""
    for each in body.descendants():
        if each.kind == "heading" and bare_title(each).lower().rstrip(":") == name:
            yield page.text(each).partition("\n")[2]
    text = page.text(body)
    if start := re.search(rf"(?im)^(?:- )?\*\*{name}[:.]?\*\*:?", text):
        yield re.split(r"\n(?:(?:- )?\*\*(?!Planned)|#{2,6} )", text[start.end() :], maxsplit=1)[0]


def _surface(text: str) -> list[Mention]:
    """Return the planned paths, and not those of the code that merely uses them."""
    first, *rest = _SURFACE_FIELD.split(text)
    fields = zip(rest[::2], rest[1::2], strict=True)
    planned = [value for name, value in fields if name.lower().startswith("planned")]
    found = mentions_in("\n".join(planned or [first]))
    return [each if each.use == "read" else each._replace(use="write") for each in found]


def _gates(text: str) -> list[str]:
    """Return the commands that are plainly checks. The brief still has all the others."""
    blocks = re.split(r"(?m)^[ \t]*+```.*$", text)[1::2]
    # Outside a block, only a line that is nothing but code is a command.
    spans = re.findall(r"(?m)^[ \t-]*+`([^`\n]+)`\.?$", "" if blocks else text)
    lines = [*spans]
    for block in blocks:
        if not _SCRIPT.search(block):
            chosen = re.split(r"(?im)^[ \t]*+# *+fallback", block, maxsplit=1)[0]
            lines += chosen.replace("\\\n", " ").split("\n")
    commands = (re.sub(r"\s#\s[^'\"]{0,300}$|^\$ ", "", each.strip()).strip() for each in lines)
    checks = (each for each in commands if len(each) < 500 and not each.startswith("#"))
    return list(dict.fromkeys(e for e in checks if _CHECK.search(e) and not _NO_GATE.search(e)))
