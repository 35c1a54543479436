"""Finding each task's text in a plan's markdown, which DWP links to the contract only loosely."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ledger.contract import Contract, ContractTask
from ledger.encoding import read_document
from ledger.progress import mentions

_TASK_FILE = re.compile(r"([0-9]+)\.task_(.*)\.md")
_HEADING = re.compile(r"(#{1,6})\s+(.*)")
_TASK_HEADING = re.compile(r"[`*]*(?:[Tt]ask\s+([0-9]+)\b|(?:Task:?\s+`?)?T-[a-z0-9])")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_ID_LINE = re.compile(
    r"^[\W_]*(?:(?:task|contract)[\W_]*)*(?:id|task)[\W_]+(T-[a-z0-9-]+)", re.I | re.M
)


@dataclass(frozen=True)
class Section:
    file: str
    number: int | None
    heading: str
    text: str


def task_sections(folder: Path, contract: Contract) -> dict[str, Section]:
    """Pair tasks with task files, or with a Lite plan's README sections, by ever weaker clues.

    A clue counts only when it fits one section and one task, so nothing is paired by a guess
    between two. A task with no such clue is left out.
    """
    readme = folder / "README.md"
    sections = list(_task_files(folder))
    if not sections and readme.is_file():
        sections = list(_inline(_read(readme)))
        if not sections and len(contract.tasks) == 1:
            return {contract.tasks[0].id: Section(readme.name, 1, "", _read(readme).strip())}
    # An amendment can insert or reorder tasks, after which numbers prove nothing.
    in_order = contract.revision == 1 and len(sections) == len(contract.tasks)
    numbers = {task.id: number for number, task in enumerate(contract.tasks, 1) if in_order}
    clues: list[Callable[[ContractTask, Section], bool]] = [
        lambda task, section: mentions(task.id, section.heading),
        lambda task, section: _slug(section.file) == _words(task.id.removeprefix("T-")),
        lambda task, section: _title(section.heading) == _words(task.title),
        lambda task, section: any(mentions(name, section.text) for name in task.criteria),
        lambda task, section: numbers.get(task.id, -1) == section.number,
    ]
    # The strongest clue, an id line, is looked up: large plans have it in every file.
    ids = [next(iter(_ID_LINE.findall(section.text)), None) for section in sections]
    counts, known = Counter(ids), {task.id for task in contract.tasks}
    named = zip(ids, sections, strict=True)
    paired = {name: section for name, section in named if name in known and counts[name] == 1}
    sections = [section for name, section in zip(ids, sections, strict=True) if name not in paired]
    for clue in clues:
        tasks = [task for task in contract.tasks if task.id not in paired]
        fits = [(task.id, section) for task in tasks for section in sections if clue(task, section)]
        for name, section in fits:
            if sum(other == name or rival is section for other, rival in fits) == 1:
                paired[name] = section
                sections.remove(section)
    return {task.id: paired[task.id] for task in contract.tasks if task.id in paired}


def guidelines(folder: Path, sections: Iterable[Section]) -> str:
    text = _read(readme) if (readme := folder / "README.md").is_file() else ""
    for section in sections:
        text = text.replace(section.text, "") if section.file == readme.name else text
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _read(path: Path) -> str:
    return read_document(path).decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _task_files(folder: Path) -> Iterator[Section]:
    for path in sorted(folder.glob("*.md")):
        if (name := _TASK_FILE.fullmatch(path.name)) and path.is_file():
            text = _read(path).strip()
            heading = next((title for _, _, title in _headings(text.split("\n"))), "")
            yield Section(path.name, int(name[1]), heading, text)


def _inline(readme: str) -> Iterator[Section]:
    lines = readme.split("\n")
    headings = list(_headings(lines))
    for index, (first, level, title) in enumerate(headings):
        if found := _TASK_HEADING.match(title):
            ends = (line for line, other, _ in headings[index + 1 :] if other <= level)
            text = "\n".join(lines[first : next(ends, len(lines))]).strip()
            yield Section("README.md", int(found[1]) if found[1] else None, title, text)


def _headings(lines: list[str]) -> Iterator[tuple[int, int, str]]:
    """Line, level and title of each heading outside a code fence."""
    fence = ""
    for number, line in enumerate(lines):
        if marks := _FENCE.match(line):
            fence = "" if fence and marks[1].startswith(fence) else fence or marks[1]
        elif not fence and (heading := _HEADING.match(line)):
            yield number, len(heading[1]), heading[2]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _slug(file: str) -> list[str] | None:
    name = _TASK_FILE.fullmatch(file)
    return _words(name[2]) if name else None


def _title(heading: str) -> list[str]:
    return _words(re.sub(r"^\W*task\s+[0-9]+|\{#.*\}", "", heading, flags=re.IGNORECASE))
