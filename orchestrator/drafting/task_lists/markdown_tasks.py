"""What all markdown formats share: a task's title, its fields, and the text around it."""

import re
from collections.abc import Collection

from orchestrator.drafting.task_lists.listing import Entry
from orchestrator.drafting.task_lists.markdown_tree import Outline, OutlineItem

FIELD = re.compile(r"^[ \t*+_-]*+(gates?|verify|touches)[*_]*:(.*)$", re.I | re.M)
NUMBER = re.compile(r"\d{1,3}(?:(?:\.\d+)+[.):]?|[.):])\s+")
_ONLY_CODE = re.compile(r"[\s*_]*(`[^`]+`([\s,.]|and)*+)++")
# Such a heading tells an agent nothing.
_SAYS_NOTHING = re.compile(r"(?:\d+\. )?(?:tasks|task list.*|to.?do|steps)", re.I)
_LINK = re.compile(r"\]\(<?([^\s()<>\]]{1,300}?\.md)(?:#[\w-]*)?>?\)")
_CHECKS = re.compile(
    r"(?:manually )?(?:(?:re-?)?run|verify|validate|confirm|ensure|check|review|audit|test|perform"
    r"|execute|checkpoint|final (?:review|validation|verification))\b",
    re.I,
)


def entry_of(label: str, title: str, text: str, context: tuple[str, ...] = ()) -> Entry:
    """Return the task with this text, with the gates and `touches` that its fields give."""
    # A line that goes on in lower case was only wrapped.
    title = re.split(r"\n(?![a-z])", FIELD.split(title)[0].strip())[0]
    entry = Entry(label, title, text, context)
    for key, rest in FIELD.findall(text):
        values = entry.touches if key.lower() == "touches" else entry.gates
        # With other words around it, code may be a name and no command.
        if _ONLY_CODE.fullmatch(rest):
            values += filter(str.strip, re.findall(r"`([^`]+)`", rest))
    return entry


def only_checks(title: str) -> bool:
    """Return whether a task is to check the work, so that it may find nothing to change."""
    return bool(_CHECKS.match(title))


def links_in(text: str) -> list[str]:
    """Return the targets of the links to markdown files."""
    return _LINK.findall(text)


def bare_title(heading: OutlineItem) -> str:
    """Return a heading without its number, and without the symbols around it."""
    title = re.sub(r"^\W+", "", heading.title)
    number = NUMBER.match(title)
    return title[number.end() if number else 0 :]


class Surroundings:
    """Divides the text that is in no task: that of a task's sections is its own, the rest goal."""

    def __init__(self, outline: Outline, taken: Collection[OutlineItem]) -> None:
        """`taken` has the tasks, and all else that belongs neither in a brief nor in the goal."""
        self._outline, self._taken = outline, set(taken)
        self._holders = {above for each in taken for above in each.ancestors()}
        self._top = outline.top if outline.top in self._holders else outline.root
        self._texts: dict[OutlineItem, str] = {}

    def goal(self) -> str:
        groups = dict.fromkeys([self._outline.root, self._top])
        return "\n\n".join(map(self._own_text, groups)).strip()

    def context(self, task: OutlineItem) -> tuple[str, ...]:
        groups = (each for each in task.ancestors() if each.parent and each is not self._top)
        texts = map(self._own_text, groups)
        return tuple(each for each in texts if not _SAYS_NOTHING.fullmatch(each))

    def loose_items(self) -> list[OutlineItem]:
        """Return the list items that neither are a task, nor hold one, nor stand in one."""
        return [
            each
            for each in self._outline.items
            if each.kind != "heading"
            and each not in self._holders
            and self._taken.isdisjoint((each, *each.ancestors()))
        ]

    def _own_text(self, group: OutlineItem) -> str:
        if group not in self._texts:
            inner = (e for e in group.children if e in self._taken or e in self._holders)
            self._texts[group] = self._outline.text(group, inner)
        return self._texts[group]
