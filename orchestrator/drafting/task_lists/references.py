"""Finds where a text says that one task waits for another."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

_WAITS = (
    r"depends?(?: (?:up)?on)?|dependent on|dependenc(?:y|ies)|deps|blocked by|requires?|needs"
    r"|prerequisites?|after"
)
_COMES_FIRST = re.compile(r"\b(?:blocks?|before|then|precedes?)\b|→|->", re.I)
_COMES_LATER = re.compile(rf"\b(?:{_WAITS})\b", re.I)
_DENIAL = re.compile(r"(?:\bno|\bnot|n't|\bwithout)\W{1,3}$", re.I)


class References:
    def __init__(self, label: str, known: Iterable[str], *, needs_keyword: bool = False) -> None:
        """`label` is a pattern. With `needs_keyword`, "after 3" is no reference, as in a delay."""
        self._known = list(dict.fromkeys(known))
        self._place = {name: place for place, name in enumerate(self._known)}
        span = rf"({label})(?: ?(?:[-\u2013\u2014~]|\.\.+|to|through) ?({label}))?"
        self._span = re.compile(span)
        remark = r"(?: \([^()\n]{0,80}\))?"
        joint = r"[*`]{0,2}(?:, (?:and )?|,| and | ?[&+/] ?)[*`]{0,2}(?:[Tt]asks? )?"
        group = rf"(?<![\w.]){span}(?:{remark}{joint}{span}){{0,200}}"
        self._group = re.compile(group)
        opening = rf"(?:{_WAITS})[\s*_`:(\[]{{1,8}}(?:(?:completion of|tasks?) )?"
        if needs_keyword:
            named = rf"(?:{_WAITS})[\s*_:]{{1,8}}tasks? "
            bare = r"(?:depends(?: on)?|dependencies|blocked by)[*_]{0,2}:[\s*_]{0,4}"
            opening = rf"(?:{named}|{bare}|(?<=\()depends on )"
        self._clause = re.compile(rf"(?<![^\W_])(?i:{opening})(?P<labels>{group})")

    def dependencies(self, text: str) -> list[str]:
        """Return the labels that a task's own text says it depends on."""
        clauses = self._clause.finditer(text)
        meant = (c for c in clauses if not _DENIAL.search(text[max(c.start() - 12, 0) : c.start()]))
        groups = dict.fromkeys(clause["labels"] for clause in meant)
        return list(dict.fromkeys(name for group in groups for name in self.labels(group)))

    def without_dependencies(self, title: str) -> str:
        return re.sub(r" ?\( ?\)", "", self._clause.sub("", title)).strip(" ,;-")

    def orders(self, line: str) -> Iterator[tuple[list[str], list[str]]]:
        """Yield the earlier and the later labels of a note such as "T008 blocks T009, T015"."""
        for left, right in pairwise(self._group.finditer(line)):
            between = line[left.end() : right.start()]
            if re.search(r"(?i)\b(?:no|not|parallel)\b|[.;] ", between):
                continue
            if _COMES_FIRST.search(between):
                yield self.labels(left[0]), self.labels(right[0])
            elif _COMES_LATER.search(between):
                yield self.labels(right[0]), self.labels(left[0])

    def labels(self, text: str) -> list[str]:
        """Return the labels in the text. A range stands for those between its ends."""
        found: dict[str, None] = {}
        for first, last in dict.fromkeys(self._span.findall(text)):
            if first in self._place and last in self._place:
                found |= dict.fromkeys(self._known[self._place[first] : self._place[last] + 1])
            found |= dict.fromkeys(filter(None, (first, last)))
        return list(found)
