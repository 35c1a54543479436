"""Reads a markdown list that no tool wrote."""

import re
from collections.abc import Iterator

from orchestrator.drafting.task_lists import free_form
from orchestrator.drafting.task_lists.listing import Entry, Listing
from orchestrator.drafting.task_lists.markdown_tasks import (
    NUMBER,
    Surroundings,
    entry_of,
    links_in,
)
from orchestrator.drafting.task_lists.markdown_tree import OutlineItem
from orchestrator.drafting.task_lists.source import MOST_TASKS, Source
from orchestrator.errors import BadInput

_TASK_LABEL = re.compile(r"(?i:task|step)[ #]*\d[\d.]*\b[\s:.)\u2013\u2014-]*")
_PHASE = re.compile(r"(?:phase|stage|milestone|part|sprint|week|day) *(?:\d|[IVX]+\b)", re.I)
_FINISHED = re.compile(r"\W*(?:already )?(?:done|completed?|finished|shipped)\W*", re.I)
# Beside checkboxes, a numbered list under such a heading explains them.
_EXPLAINS = re.compile(r"\b(?:strategy|execution order|guidelines)$", re.I)
# A link to a task's file is all of its line, or follows "See".
_TASK_LINK = re.compile(r"(?:^|\bSee:? )\[[^\[\]\n]{1,300}\]\([^()\n]{1,300}\)\.?$", re.M)


def read(source: Source) -> Listing:
    outline = source.outline
    tasks, is_labelled = _candidates(outline.root)
    if tasks and not is_labelled and free_form.is_document(outline, tasks):
        tasks = free_form.plain_tasks(outline, tasks)
        if not tasks:
            raise BadInput(
                f"{source.path} is a free-form document, and no task list; have an agent plan "
                f"it with `{source.plan_command}`, or list its tasks as `- [ ] Store a due date` "
                "under a heading `Tasks`"
            )
    return _Reader(source, tasks).read()


class _Reader:
    def __init__(self, source: Source, tasks: list[OutlineItem]) -> None:
        self._source, self._outline, self._listing = source, source.outline, Listing()
        self._tasks = set(tasks)
        self._holders = {above for each in tasks for above in each.ancestors()}
        self._finished: list[OutlineItem] = []
        self._open: dict[OutlineItem, Entry] = {}

    def read(self) -> Listing:
        top = self._outline.top
        self._gather(top if top in self._holders else self._outline.root, ())
        around = Surroundings(self._outline, [*self._open, *self._finished])
        for item, entry in self._open.items():
            entry.context = around.context(item)
        self._listing.goal = around.goal()
        self._listing.notes = [each.start + 1 for each in around.loose_items()]
        return self._listing

    def _gather(self, group: OutlineItem, after: tuple[Entry, ...]) -> tuple[Entry, ...]:
        """Add the group's tasks, and return them."""
        added: list[Entry] = []
        # For each numbered series, the tasks that its next member waits for.
        last: dict[object, tuple[Entry, ...]] = {}
        for item in group.children:
            series, made = _series(item), tuple[Entry, ...]()
            before = last.get(series, after)
            if self._is_finished(item):
                self._finished.append(item)
                self._listing.done += self._count(item)
            elif item in self._tasks and not item.done:
                made = (self._add(item, before),)
            elif item in self._holders:
                made = self._gather(item, before)
            added += made
            if made and series:
                last[series] = made
        return tuple(added)

    def _add(self, item: OutlineItem, after: tuple[Entry, ...]) -> Entry:
        if len(self._open) == MOST_TASKS:
            raise self._source.too_large(f"{MOST_TASKS:,} tasks")
        entry = self._open[item] = entry_of("", item.title, self._outline.text(item))
        label = _TASK_LABEL.match(entry.title) or NUMBER.match(entry.title)
        entry.title, entry.after = entry.title[label.end() if label else 0 :] or entry.title, after
        for link in dict.fromkeys(links_in(" ".join(_TASK_LINK.findall(entry.text)))):
            if file := self._source.find(link):
                entry.text += f"\n\nFrom {link}:\n\n{self._source.read_linked(file).strip()}"
            elif "://" not in link:
                problem = self._source.not_beside(link, item.start + 1)
                self._listing.remarks.append(f"{problem}, and was not read")
        return self._listing.add(entry)

    def _is_finished(self, item: OutlineItem) -> bool:
        """Whether an item is done. It is not while one below it has an empty checkbox."""
        boxes = [each for each in item.descendants() if each.boxed]
        if item.boxed and not item.done:
            return False
        if item.done or _FINISHED.fullmatch(item.title):
            return all(each.done for each in boxes if each in self._tasks)
        return bool(boxes) and item in self._tasks and all(each.done for each in boxes)

    def _count(self, item: OutlineItem) -> int:
        return 1 if item in self._tasks else sum(map(self._count, item.children))


def _candidates(root: OutlineItem) -> tuple[list[OutlineItem], bool]:
    """Return the items of the first style that the file uses, and if its headings say "Task"."""
    work = list(_work(root))
    headings = [each for each in work if each.kind == "heading"]
    items = [each for each in work if each.kind != "heading"]
    labelled = [each for each in headings if each.boxed or _TASK_LABEL.match(each.title)]
    # A tick alone decorates headings of any kind, as in "✅ Checkpoint".
    if any(not each.done or _TASK_LABEL.match(each.title) for each in labelled):
        return _innermost(labelled), True
    numbered = [each for each in headings if NUMBER.match(each.title)]
    chosen = _checklists(items) or _innermost(numbered) or items or _innermost(headings)
    # A heading by itself is a title.
    return [] if chosen == headings and len(headings) == 1 else chosen, False


def _innermost(headings: list[OutlineItem]) -> list[OutlineItem]:
    marked = set(headings)
    return [each for each in headings if marked.isdisjoint(each.descendants())]


def _checklists(items: list[OutlineItem]) -> list[OutlineItem]:
    """Beside checkboxes, a list of plain bullets is notes, and a plain item over boxes a group."""
    # A tick before a bullet praises a feature as often as it ends a task.
    if all(each.mark == "✅" for each in items if each.boxed):
        return []
    lists = {each.list_start for each in items if each.boxed}
    holders = {above for each in items if each.boxed for above in each.ancestors()}

    def is_step(item: OutlineItem) -> bool:
        is_outermost = item.kind == "number" and item.parent is item.section
        sections = (each for each in item.ancestors() if each not in holders)
        return is_outermost and not any(_EXPLAINS.search(each.title) for each in sections)

    return [
        each
        for each in items
        if each.boxed or ((each.list_start in lists or is_step(each)) and each not in holders)
    ]


def _work(group: OutlineItem) -> Iterator[OutlineItem]:
    for item in group.children:
        if not free_form.is_aside(item):
            # An empty checkbox is a line that was never filled in.
            yield from [item] if item.title else []
            yield from _work(item)


def _series(item: OutlineItem) -> object:
    """Return a key that items share if they are to be done in order, or else None."""
    if item.kind == "number":
        return "numbers"
    title = re.sub(r"^\W+", "", item.title) if item.kind == "heading" else item.title
    ordered = any(pattern.match(title) for pattern in (_TASK_LABEL, NUMBER, _PHASE))
    return item.kind if ordered else None
