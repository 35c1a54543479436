"""A markdown file as a tree of headings and list items, each with its lines."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n\w[\w-]*:.*?\n---[ \t]*\n", re.S)
_BULLET = re.compile(r"^\s*(?:[-+*]|\d+[.)])\s*")
# The marks include the Cyrillic letter that looks like an x.
_BOX = re.compile(
    r"\[\s*(?P<mark>[xX\u0445\u0425✓✔/~-]?)\s*\](?![(\[])\s*|(?P<symbol>[☐⬜☑☒✅])\ufe0f?\s*"
)
_OPEN_MARKS = ("", "/", "~", "☐", "⬜")
_SAYS_DONE = re.compile(
    r"^~~[^~]+~~\W*$|^DONE:|[✅✔✓]\ufe0f?$|(?i:[(\[](?:done|completed)[)\]]| [-\u2013\u2014] done)$"
)


@dataclass(eq=False)
class OutlineItem:
    kind: Literal["file", "heading", "bullet", "number"]
    # The first paragraph, without markup or checkbox.
    title: str
    # Its lines, with those of all that it holds.
    start: int
    end: int
    boxed: bool = False
    done: bool = False
    # Entries of one list share it.
    list_start: int | None = None
    children: list["OutlineItem"] = field(default_factory=list)

    def descendants(self) -> Iterator["OutlineItem"]:
        for child in self.children:
            yield child
            yield from child.descendants()


class Outline:
    def __init__(self, text: str) -> None:
        text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
        self._lines = text.split("\n")
        self.root = OutlineItem("file", "", 0, len(self._lines))
        open_sections = [(0, self.root)]
        for node in SyntaxTreeNode(MarkdownIt().enable("strikethrough").parse(text)).children:
            if node.type != "heading":
                open_sections[-1][1].children += _items(node)
                continue
            level, section = int(node.tag[1]), _entry("heading", node, node.children[0])
            while open_sections[-1][0] >= level:
                open_sections.pop()[1].end = section.start
            section.end = self.root.end
            open_sections[-1][1].children.append(section)
            open_sections.append((level, section))

    def text(self, entry: OutlineItem, without: list[OutlineItem] | None = None) -> str:
        """Return an entry's source, without its bullet or `#` and the entries in `without`."""
        gone = {line for each in without or () for line in range(each.start, each.end)}
        lines = [self._lines[n] for n in range(entry.start, entry.end) if n not in gone]
        if entry.kind != "file":
            first = re.sub(r"^\s*#+\s*", "", _BULLET.sub("", lines[0]))
            box = _BOX.match(first)
            underlined = entry.kind == "heading" and not lines[0].lstrip().startswith("#")
            rest = textwrap.dedent("\n".join(lines[2 if underlined else 1 :]))
            lines = [first[box.end() if box else 0 :], rest]
        return "\n".join(lines).strip()


def _items(node: SyntaxTreeNode) -> list[OutlineItem]:
    if node.type not in ("bullet_list", "ordered_list"):
        return []
    entries = []
    for item in node.children:
        inline = next((each for each in item.walk() if each.type == "inline"), None)
        if inline is not None:
            entry = _entry("number" if node.type == "ordered_list" else "bullet", item, inline)
            entry.list_start = node.map and node.map[0]
            entry.children = [each for child in item.children for each in _items(child)]
            entries.append(entry)
    return entries


def _entry(
    kind: Literal["heading", "bullet", "number"], node: SyntaxTreeNode, inline: SyntaxTreeNode
) -> OutlineItem:
    assert node.map is not None
    kinds = ("text", "code_inline", "html_inline", "softbreak", "hardbreak")
    nodes = (each for each in inline.walk() if each.type in kinds)
    words = ("\n" if each.type.endswith("break") else each.content for each in nodes)
    title, source = "".join(words).strip(), inline.content
    entry = OutlineItem(kind, title, *node.map)
    if box := _BOX.match(source):
        entry.boxed, source = True, source[box.end() :]
        entry.done = (box["symbol"] or box["mark"]) not in _OPEN_MARKS
        entry.title = title[found.end() :] if (found := _BOX.match(title)) else title
    # An empty box outweighs what the words say.
    if not box or source.startswith("~~"):
        entry.done = entry.done or bool(_SAYS_DONE.search(source.partition("\n")[0].strip(" *")))
    return entry
