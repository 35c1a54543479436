"""A markdown file as a tree of headings and list items, each with its lines."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n\w[\w-]*:.*?\n---[ \t]*\n", re.S)
_BULLET = re.compile(r"^\s*(?:[-+*]|\d+[.)])\s*")
# The marks include the Cyrillic letter that looks like an x. Kiro puts a star after a box.
_BOX = re.compile(
    r"\[\s*+(?P<mark>[xX\u0445\u0425✓✔/~-]?)\s*\](?![(\[])(?P<star>\\?\*(?=\s))?\s*"
    r"|(?P<symbol>[☐⬜☑☒✅])\ufe0f?\s*"
)
_OPEN_MARKS = ("", "/", "~", "☐", "⬜")
_SAYS_DONE = re.compile(
    r"^~~[^~]+~~\W*$|^DONE:|[✅✔✓]\ufe0f?$|(?i:[(\[](?:done|completed)[)\]]| [-\u2013\u2014] done)$"
)
_TITLE_CHARS = 600
# Inline markup is slow to parse, and is needed only for the titles.
_BLOCKS = MarkdownIt().disable("inline")
_INLINE = MarkdownIt().enable("strikethrough")


@dataclass(eq=False)
class OutlineItem:
    kind: Literal["file", "heading", "bullet", "number"]
    # The start of the first paragraph, without markup or checkbox.
    title: str
    # Its lines, with those of all that it holds.
    start: int
    end: int
    boxed: bool = False
    done: bool = False
    # What stands in its checkbox, and whether a star follows that.
    mark: str = ""
    starred: bool = False
    # Entries of one list share it.
    list_start: int | None = None
    children: list["OutlineItem"] = field(default_factory=list)
    parent: "OutlineItem | None" = field(default=None, repr=False)

    def descendants(self) -> Iterator["OutlineItem"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def ancestors(self) -> Iterator["OutlineItem"]:
        """Yield what it stands in, from the innermost to the file."""
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()

    @property
    def section(self) -> "OutlineItem":
        """The heading that it stands under, or the file."""
        return next((each for each in self.ancestors() if each.kind in ("heading", "file")), self)


class Outline:
    def __init__(self, text: str) -> None:
        text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
        self.lines = text.split("\n")
        self.root = OutlineItem("file", "", 0, len(self.lines))
        # The parser keeps the targets of reference links here.
        self._references: dict[str, Any] = {}
        tokens = _BLOCKS.parse(text, self._references)
        # The first line and the content of each fenced block of code.
        self.fences = [(t.map[0], t.content) for t in tokens if t.type == "fence" and t.map]
        open_sections = [(0, self.root)]
        for node in SyntaxTreeNode(tokens).children:
            if node.type != "heading":
                open_sections[-1][1].children += self._items(node)
                continue
            level, section = int(node.tag[1]), self._entry("heading", node, node.children[0])
            while open_sections[-1][0] >= level:
                open_sections.pop()[1].end = section.start
            section.end = self.root.end
            open_sections[-1][1].children.append(section)
            open_sections.append((level, section))
        self.items = list(self.root.descendants())
        for group in (self.root, *self.items):
            for child in group.children:
                child.parent = group

    @property
    def top(self) -> OutlineItem:
        """The one heading above everything, which is the file's title, or else the file."""
        children = self.root.children
        return children[0] if len(children) == 1 and children[0].kind == "heading" else self.root

    def text(self, entry: OutlineItem, without: Iterable[OutlineItem] = ()) -> str:
        """Return an entry's source, without its bullet or `#` and the entries in `without`."""
        gone = {line for each in without for line in range(each.start, each.end)}
        lines = [self.lines[n] for n in range(entry.start, entry.end) if n not in gone]
        if lines and entry.kind != "file":
            first = re.sub(r"^\s*#+\s*", "", _BULLET.sub("", lines[0]))
            box = _BOX.match(first)
            underlined = entry.kind == "heading" and not lines[0].lstrip().startswith("#")
            rest = textwrap.dedent("\n".join(lines[2 if underlined else 1 :]))
            lines = [first[box.end() if box else 0 :], rest]
        return "\n".join(lines).strip()

    def _items(self, node: SyntaxTreeNode) -> list[OutlineItem]:
        if node.type not in ("bullet_list", "ordered_list"):
            return []
        entries = []
        for item in node.children:
            inline = next((each for each in item.walk() if each.type == "inline"), None)
            if inline is not None:
                is_ordered = node.type == "ordered_list"
                entry = self._entry("number" if is_ordered else "bullet", item, inline)
                entry.list_start = node.map and node.map[0]
                entry.children = [each for child in item.children for each in self._items(child)]
                entries.append(entry)
        return entries

    def _entry(
        self,
        kind: Literal["heading", "bullet", "number"],
        node: SyntaxTreeNode,
        inline: SyntaxTreeNode,
    ) -> OutlineItem:
        assert node.map is not None
        box = _BOX.match(inline.content)
        source = inline.content[box.end() if box else 0 :]
        entry = OutlineItem(kind, self._plain(source[:_TITLE_CHARS]), *node.map)
        if box:
            entry.boxed, entry.starred = True, bool(box["star"])
            entry.mark = box["symbol"] or box["mark"]
            entry.done = entry.mark not in _OPEN_MARKS
        # An empty box outweighs what the words say.
        if not box or source.startswith("~~"):
            first = source.partition("\n")[0].strip(" *")
            entry.done = entry.done or bool(_SAYS_DONE.search(first))
        return entry

    def _plain(self, source: str) -> str:
        # Many brackets are no links that a person wrote, and take the parser very long.
        if source.count("[") > 12 or not re.search(r"[*_`~\[<&\\\n]", source):
            return source.strip()
        [inline] = _INLINE.parseInline(source, self._references)
        kinds = ("text", "code_inline", "html_inline", "softbreak", "hardbreak")
        tokens = (each for top in inline.children or () for each in top.children or [top])
        shown = (each for each in tokens if each.type in kinds)
        return "".join("\n" if e.type.endswith("break") else e.content for e in shown).strip()
