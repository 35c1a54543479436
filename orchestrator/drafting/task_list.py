"""Turns a hand-written markdown plan into tasks."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.drafting.markdown_tree import Outline, OutlineItem
from orchestrator.errors import BadInput
from orchestrator.text import one_line

_SIZE_LIMIT = 1024 * 1024
_TASK_LABEL = re.compile(r"(?i:task|step)[ #]*\d[\d.]*\b[\s:.)\u2013\u2014-]*")
_NUMBER = re.compile(r"\d{1,3}(?:(?:\.\d+)+[.):]?|[.):])\s+")
_PHASE = re.compile(r"(?:phase|stage|milestone|part|sprint|week|day) *(?:\d|[IVX]+\b)", re.I)
_FINISHED = re.compile(r"\W*(?:already )?(?:done|completed?|finished|shipped)\W*", re.I)
_NOT_WORK = re.compile(
    r"\W*(?:notes?|background|context|overview|summary|(?:non-?)?goals?|out of scope|constraints"
    r"|(?:open )?questions|risks|assumptions|references|links|later|someday|ideas|won'?t do"
    r"|(?:acceptance|success) criteria|definition of done|(?:table of )?contents)\W*",
    re.I,
)
_FIELD = re.compile(r"^[ \t*+_-]*(gates?|verify|touches)[*_]*:(.*)$", re.I | re.M)
_FILLERS = frozenset(["a", "an", "and", "for", "in", "of", "on", "the", "to", "with"])


@dataclass
class DraftTask:
    id: str
    brief: str
    title: str | None = None
    needs: list[str] = field(default_factory=list)
    touches: list[str] = field(default_factory=list)
    gates: list[str] = field(default_factory=list)


@dataclass
class TaskList:
    tasks: list[DraftTask]
    # All that the file says beside its tasks.
    goal: str = ""
    done: int = 0
    # The lines, from 1, of list items that were taken for notes.
    notes: list[int] = field(default_factory=list)


def read_task_list(path: Path) -> TaskList:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_SIZE_LIMIT + 1)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; give --from a markdown file") from None
    if len(text) > _SIZE_LIMIT:
        raise BadInput(f"{path} is over the limit of 1 MiB; split the plan")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(f"{path}:{line} holds a NUL character; remove it, or save the file as UTF-8")
    try:
        found = parse_task_list(text)
    except RecursionError:
        raise BadInput(f"{path} nests too deeply; simplify its markup") from None
    if found.notes and not (found.tasks or found.done):
        problem = f"the list in line {found.notes[0]} was read as notes, because of its heading"
        raise BadInput(f"{path}: {problem}; put the tasks under one such as `## Tasks`")
    if not found.tasks:
        problem = "has only tasks that are done" if found.done else "has no task list"
        raise BadInput(f"{path} {problem}; add a line such as `- [ ] Store a due date`")
    return found


def parse_task_list(text: str) -> TaskList:
    return _Reader(Outline(text)).read()


def words_of(text: str) -> list[str]:
    """Return the text's words in ASCII, for a name. Words in other scripts are dropped."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    plain = "".join(each for each in letters if not unicodedata.combining(each))
    return [word[:20] for word in re.findall(r"[^\W_]+", plain) if word.isascii()]


class _Reader:
    def __init__(self, outline: Outline) -> None:
        self._outline, self._found = outline, TaskList([])
        self._is_task = _task_rule(outline.root)
        self._ids = {"final"}

    def read(self) -> TaskList:
        top, preamble = self._outline.root, ""
        # One heading above everything is the title of the plan.
        kinds = [each.kind for each in top.children]
        if kinds == ["heading"] and self._holds_tasks(top.children[0]):
            preamble, top = self._outline.text(top, top.children), top.children[0]
        self._found.goal = f"{preamble}\n\n{self._own_text(top)}".strip()
        self._gather(top, [], [])
        return self._found

    def _gather(self, group: OutlineItem, needs: list[str], context: list[str]) -> list[str]:
        """Add the group's tasks, and return the ids to wait for to have them all done."""
        ends: list[str] = []
        # For each numbered series, the tasks that its next member waits for.
        last: dict[object, list[str]] = {}
        for entry in group.children:
            series = _series(entry)
            before = last.get(series, needs)
            if self._is_finished(entry):
                self._found.done += self._count(entry)
                continue
            if self._is_task(entry) and not entry.done:
                made = [self._add(entry, before, context)]
            elif self._holds_tasks(entry):
                made = self._gather(entry, before, [*context, self._own_text(entry)])
            else:
                items = (entry, *entry.descendants())
                self._found.notes += [each.start + 1 for each in items if each.kind != "heading"]
                continue
            if made:
                ends = [name for name in ends if name not in before] + made
                last |= {series: made} if series else {}
        return ends

    def _add(self, entry: OutlineItem, needs: list[str], context: list[str]) -> str:
        text = self._outline.text(entry)
        title = _FIELD.split(entry.title)[0].strip()
        # A line that goes on in lower case was only wrapped.
        title = re.split(r"\n(?![a-z])", title)[0]
        label = _TASK_LABEL.match(title) or _NUMBER.match(title)
        title = one_line(title[label.end() if label else 0 :] or title, 72).rstrip(":")
        # A heading such as "Tasks" tells an agent nothing.
        parts = [each for each in context if not re.fullmatch(r"(?i)tasks|to.?do|steps", each)]
        brief = "\n\n".join([text, *(f"Part of: {each}" for each in reversed(parts))])
        task = DraftTask(self._new_id(title), brief, title or None, list(needs))
        for key, rest in _FIELD.findall(text):
            values = task.touches if key.lower() == "touches" else task.gates
            # With other words around it, code may be a name and no command.
            if re.fullmatch(r"[\s*_]*(`[^`]+`([\s,.]|and)*)+", rest):
                values += re.findall(r"`([^`]+)`", rest)
        self._found.tasks.append(task)
        return task.id

    def _new_id(self, title: str) -> str:
        words = [word for word in words_of(title) if word not in _FILLERS][:4]
        stem = "-".join(words)[:40].rstrip("-")
        name = stem = stem if re.search("[a-z]", stem) else f"task-{len(self._found.tasks) + 1}"
        number = 1
        while name in self._ids:
            number += 1
            name = f"{stem}-{number}"
        self._ids.add(name)
        return name

    def _own_text(self, group: OutlineItem) -> str:
        signs = (self._is_task, self._holds_tasks, self._is_finished)
        taken = [each for each in group.children if any(sign(each) for sign in signs)]
        return self._outline.text(group, taken)

    def _holds_tasks(self, entry: OutlineItem) -> bool:
        return any(map(self._is_task, entry.descendants()))

    def _is_finished(self, entry: OutlineItem) -> bool:
        """Whether an entry is done. It is not while an entry below it has an empty checkbox."""
        boxes = [each for each in entry.descendants() if each.boxed]
        if entry.boxed and not entry.done:
            return False
        if entry.done or _FINISHED.fullmatch(entry.title):
            return all(each.done for each in boxes if self._is_task(each))
        return bool(boxes) and self._is_task(entry) and all(each.done for each in boxes)

    def _count(self, entry: OutlineItem) -> int:
        return 1 if self._is_task(entry) else sum(map(self._count, entry.children))


def _task_rule(root: OutlineItem) -> Callable[[OutlineItem], bool]:
    """Decide what counts as a task, by the first of these styles that the file uses."""
    work = list(_work(root))
    headings = [each for each in work if each.kind == "heading"]
    items = [each for each in work if each.kind != "heading"]
    labelled = [each for each in headings if each.boxed or _TASK_LABEL.match(each.title)]
    numbered = [each for each in headings if _NUMBER.match(each.title)]
    marked = _innermost(labelled) or _checklists(items) or _innermost(numbered)
    chosen = marked or items or _innermost(headings)
    # A heading by itself is a title.
    lone = chosen == headings and len(headings) == 1 and not labelled
    return set(() if lone else chosen).__contains__


def _innermost(headings: list[OutlineItem]) -> list[OutlineItem]:
    marked = set(headings)
    return [each for each in headings if marked.isdisjoint(each.descendants())]


def _checklists(items: list[OutlineItem]) -> list[OutlineItem]:
    """Beside checkboxes, a list of plain bullets is notes, and a plain item over boxes a group."""
    lists = {each.list_start for each in items if each.boxed}
    nested = {child for each in items for child in each.children}
    return [
        each
        for each in (items if lists else ())
        if each.boxed
        or (
            (each.list_start in lists or (each.kind == "number" and each not in nested))
            and not any(below.boxed for below in each.descendants())
        )
    ]


def _work(group: OutlineItem) -> Iterator[OutlineItem]:
    for entry in group.children:
        if not (entry.kind == "heading" and _is_aside(entry, group)):
            # An empty checkbox is a line that was never filled in.
            yield from [entry] if entry.title else []
            yield from _work(entry)


def _is_aside(section: OutlineItem, parent: OutlineItem) -> bool:
    number = _NUMBER.match(section.title)
    title = section.title[number.end() if number else 0 :]
    alone = parent.kind == "file" and len(parent.children) == 1
    return bool(_NOT_WORK.fullmatch(title)) and not alone


def _series(entry: OutlineItem) -> object:
    """Return a key that entries share if they are to be done in order, or else None."""
    if entry.kind == "number":
        return "numbers"
    ordered = any(pattern.match(entry.title) for pattern in (_TASK_LABEL, _NUMBER, _PHASE))
    return entry.kind if ordered else None
