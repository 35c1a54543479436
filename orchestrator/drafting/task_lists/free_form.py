"""Tells a list of tasks from a document that merely has headings and lists."""

import re

from orchestrator.drafting.task_lists.markdown_tasks import FIELD, bare_title
from orchestrator.drafting.task_lists.markdown_tree import Outline, OutlineItem

_NOT_WORK = re.compile(
    r"(?:notes?|background|context|overview|summary|(?:non-?)?goals?|out of scope|constraints"
    r"|(?:open )?questions|risks|assumptions|references|links|later|someday|ideas|won'?t do"
    r"|(?:acceptance|success|exit) criteria|definition of done|(?:table of )?contents)\W*",
    re.I,
)
# The headings of a design, a specification, a README or a changelog.
_TOPIC = re.compile(
    r"(?:[\w-]+ ){0,2}(?:abstract|introduction|motivation|rationale|problem(?: statement)?|solution"
    r"|proposal|alternatives(?: considered)?|architecture|design|requirements|specification|stack"
    r"|user stories|personas|audience|features|scope|metrics|decisions?|consequences|drawbacks"
    r"|trade-?offs|considerations|conclusions?|appendix|glossary|installation|usage|examples?"
    r"|prerequisites|getting started|quick ?start|contributing|licen[sc]e|faq|troubleshooting"
    r"|added|changed|fixed)\W*|(?:version |v)?\d+\.\d+\.\d+.*",
    re.I,
)
_TASKS = re.compile(
    r"(?:[\w-]+ )?(?:tasks|task (?:list|breakdown)|to.?dos?(?: list)?|action items|work items"
    r"|backlog)\W*|(?:implementation )?steps\W*",
    re.I,
)
_STAGE = re.compile(r"(?:phase|stage|milestone|sprint|week)\b|implementation|roadmap|next", re.I)
_ORDERS = (
    "add allow build bump change check clean configure connect convert create define delete deploy "
    "describe disable document drop enable ensure expose extend extract fix generate handle hide "
    "implement improve install integrate introduce keep let load make merge migrate move parse "
    "port print publish put read refactor reject release remove rename replace return rewrite run "
    "save send set show simplify sort speed split store support switch test translate update "
    "upgrade use validate verify wire write"
)
_VERBS = frozenset(_ORDERS.split())
_MANY = 30


def is_aside(item: OutlineItem) -> bool:
    """Return whether this is a section such as "Notes". The file's title is none."""
    is_title = item.parent and item.parent.kind == "file" and len(item.parent.children) == 1
    return item.kind == "heading" and not is_title and bool(_NOT_WORK.fullmatch(bare_title(item)))


def is_document(outline: Outline, tasks: list[OutlineItem]) -> bool:
    """Return whether to take all of `tasks` for tasks would be a guess."""
    tasks = _outermost(tasks)
    texts = [outline.text(each) for each in tasks]
    if 2 * sum(bool(FIELD.search(text)) for text in texts) >= len(texts):
        return False
    boxes = [each for each in tasks if each.boxed and each.mark != "✅"]
    checklists = {above for each in boxes for above in each.ancestors()}
    headings = (e for e in outline.items if e.kind == "heading" and e not in checklists)
    # "Add examples" is a task, though it ends as a topic does.
    titles = [bare_title(each) for each in headings if not _is_order(bare_title(each))]
    topics = sum(bool(_TOPIC.fullmatch(title)) for title in titles)
    size, prose = sum(map(len, texts)), _prose_among(outline, tasks)
    if 2 * len(boxes) >= len(tasks):
        return topics >= 2 or prose > max(4 * size, 4000)
    if 3 * sum(map(_gives_order, tasks, texts)) >= 2 * len(tasks):
        return topics >= 3 or prose > max(2 * size, 1500)
    if topics >= 2 or prose > max(size // 2, 300):
        return True
    if tasks[0].kind == "heading":
        # Prose under a heading is no task.
        return size > 150 * len(tasks) or len(tasks) > _MANY
    is_scattered = len({each.list_start for each in tasks}) > 1
    return is_scattered and len(tasks) > _MANY and size > 80 * len(tasks)


def _prose_among(outline: Outline, tasks: list[OutlineItem]) -> int:
    """Count the characters that are neither in a task, a heading, an aside nor the introduction."""
    headings = [e for e in outline.items if e.kind == "heading" and e is not outline.top]
    start = min(each.start for each in (tasks[0], *headings[:1]))
    spans = (range(each.start, each.end) for each in (*tasks, *filter(is_aside, headings)))
    skipped = {line for span in spans for line in span} | {each.start for each in headings}
    lines = enumerate(outline.lines[start:], start)
    return sum(len(line) for number, line in lines if number not in skipped)


def plain_tasks(outline: Outline, tasks: list[OutlineItem]) -> list[OutlineItem]:
    """Return those of a document's items that it calls tasks, or that are a phase's checkboxes."""
    items = [each for each in outline.items if each.kind != "heading" and each.title]
    headings = [each for each in outline.items if each.kind == "heading"]
    named = {each for each in headings if _TASKS.fullmatch(bare_title(each))}
    staged = {each for each in headings if _STAGE.match(bare_title(each))} - {outline.top}
    boxes = [each for each in tasks if each.boxed and each.mark != "✅"]
    if boxes:
        # With no heading between them and the title, they are what the text leads up to.
        places = named | staged
        return [e for e in boxes if e.section is outline.top or places.intersection(e.ancestors())]
    named.discard(outline.top)
    return [each for each in items if each.section in named] if len(named) == 1 else []


def _outermost(tasks: list[OutlineItem]) -> list[OutlineItem]:
    chosen = set(tasks)
    return [each for each in tasks if chosen.isdisjoint(each.ancestors())]


def _gives_order(task: OutlineItem, text: str) -> bool:
    below = text.partition("\n")[2] if task.kind == "heading" else ""
    return _is_order(bare_title(task)) or _is_order(below)


def _is_order(text: str) -> bool:
    word = re.match(r"\W*+(\w+) ", text)
    return bool(word and word[1].lower() in _VERBS)
