"""Reads git's patches as numbered lines, cuts them into pages, and highlights one page."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

import pygments
from markupsafe import Markup, escape
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename

from orchestrator.text import printable

PAGE_LINES = 1000
# Minified code is slow to highlight, and past the second limit it is of no use to a reader.
_LONGEST_HIGHLIGHTED, _LONGEST_SHOWN = 500, 5000
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_NAME = re.compile(r"(?:\+\+\+ \"?b/|(?:rename|copy) to \"?)(.*?)\"?\t?")
_UNREMARKABLE = ("index ", "--- ", "+++ ", "similarity ", "rename to ", "copy to ")


class Row(NamedTuple):
    kind: Literal["same", "added", "removed", "note"]
    text: str
    old: int | None = None
    new: int | None = None


@dataclass
class File:
    path: str
    # This is the number of the commit that it is from, among those of its task.
    change: int
    rows: list[Row] = field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(row.kind == kind for row in self.rows)


class Piece(NamedTuple):
    """The rows of a file that are on one page."""

    number: int
    file: File
    start: int
    end: int


def files_in(patch: str, change: int = 0) -> list[File]:
    files: list[File] = []
    old = new = 0
    in_hunk = False
    for line in patch.split("\n"):
        if line.startswith("diff --git "):
            # Both names are the same, unless a later line gives another.
            names = line.removeprefix("diff --git ")
            files.append(File(names[: len(names) // 2].strip('"').removeprefix("a/"), change))
            in_hunk = False
        elif not (files and line):
            continue
        elif hunk := _HUNK.match(line):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            files[-1].rows.append(Row("note", line))
        elif not in_hunk:
            if name := _NAME.fullmatch(line):
                files[-1].path = name[1]
            if not line.startswith(_UNREMARKABLE) and line != "new file mode 100644":
                files[-1].rows.append(Row("note", line))
        else:
            files[-1].rows.append(row := _row(line, old, new))
            old, new = old + (row.old is not None), new + (row.new is not None)
    return list(map(_printable, files))


def _printable(file: File) -> File:
    """Carriage returns are shown if only some lines have them, since they may be the change."""
    lines = [row for row in file.rows if row.kind != "note"]
    is_mixed = any(row.old for row in lines) and not all(row.text[-1:] == "\r" for row in lines)
    texts = (row.text if is_mixed else row.text.removesuffix("\r") for row in file.rows)
    rows = [row._replace(text=printable(text)) for row, text in zip(file.rows, texts, strict=True)]
    return File(printable(file.path), file.change, rows)


def _row(line: str, old: int, new: int) -> Row:
    match line[0]:
        case "+":
            return Row("added", line[1:], None, new)
        case "-":
            return Row("removed", line[1:], old, None)
        case " ":
            return Row("same", line[1:], old, new)
    return Row("note", line.removeprefix("\\ "))


def pages(files: Iterable[File]) -> list[list[Piece]]:
    found: list[list[Piece]] = [[]]
    room = PAGE_LINES
    for number, file in enumerate(files):
        for start in range(0, max(len(file.rows), 1), PAGE_LINES):
            end = min(start + PAGE_LINES, len(file.rows))
            # A file's heading takes room too, and a file that fits on one page is not cut.
            if (size := end - start + 3) > room and found[-1]:
                found.append([])
                room = PAGE_LINES
            found[-1].append(Piece(number, file, start, end))
            room -= size
    return found


def highlighted(piece: Piece) -> Iterator[tuple[Row, Markup]]:
    lexer = _lexer(piece.file.path.rpartition("/")[2])
    rows = piece.file.rows[piece.start : piece.end]
    for is_note, group in groupby(rows, lambda row: row.kind == "note"):
        hunk = list(group)
        # Each side is code by itself, and the two together are not.
        new = _marked(
            [row.text for row in hunk if row.kind != "removed"], None if is_note else lexer
        )
        has_old = any(row.kind == "removed" for row in hunk)
        old = _marked([row.text for row in hunk if row.kind != "added"], lexer if has_old else None)
        for row in hunk:
            before = next(old) if row.kind != "added" else Markup()
            yield row, before if row.kind == "removed" else next(new)


def _marked(lines: Sequence[str], lexer: Lexer | None) -> Iterator[Markup]:
    # Pygments would drop a byte order mark.
    if (
        lexer
        and lines
        and max(map(len, lines)) <= _LONGEST_HIGHLIGHTED
        and lines[0][:1] != "\ufeff"
    ):
        code = "".join(f"{line}\n" for line in lines)
        marked = pygments.highlight(code, lexer, HtmlFormatter(nowrap=True)).split("\n")[:-1]
        if len(marked) == len(lines):
            return map(Markup, marked)
    return map(_plain, lines)


def _plain(line: str) -> Markup:
    rest = len(line) - _LONGEST_SHOWN
    more = Markup("<em> and {} more characters</em>").format(f"{rest:,}") if rest > 0 else ""
    return escape(line[:_LONGEST_SHOWN]) + more


@lru_cache(1000)
def _lexer(name: str) -> Lexer | None:
    kind = find_lexer_class_for_filename(name)
    return kind(stripnl=False) if kind else None
