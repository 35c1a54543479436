"""Reads the `tasks.md` of spec-kit: `- [ ] T001 [P] [US1] What to do, in path/to/file`."""

import re

from orchestrator.drafting.task_lists.listing import Entry, Listing, Sequence
from orchestrator.drafting.task_lists.markdown_tasks import Surroundings, entry_of, only_checks
from orchestrator.drafting.task_lists.markdown_tree import Outline, OutlineItem
from orchestrator.drafting.task_lists.mentions import is_test, mentions_in
from orchestrator.drafting.task_lists.references import References
from orchestrator.drafting.task_lists.source import MOST_TASKS, Source

_LABEL = r"T-?\d{1,5}(?:\.\d{1,3}){0,2}(?:-?[a-zA-Z]\d?)?(?![^\W_])"
_TAGS = r"(?:\[[^\[\]\n]{1,24}\][\s:]*)*"
# A range, as in "T001-T005 are done", is a note about tasks.
_START = re.compile(
    rf"(?P<before>{_TAGS})(?:Task )?\[?(?P<label>{_LABEL})(?! ?[-\u2013,→] ?T-?\d)\]?"
    rf"[\s:.)\u2013\u2014-]*(?P<tags>{_TAGS})"
)
_STATUS_DONE = re.compile(r"^[ \t*_-]*+status[*_:]+ \W{0,8}(?:x\] |done|complete)", re.I | re.M)
_TESTS_FIRST = re.compile(r"\bTDD\b|\bFAIL\b|(?i:\btests? first\b|must fail)")
_MOST_NOTES = 500


def read(source: Source) -> Listing | None:
    outline = source.outline
    items = _task_items(outline)
    if not items:
        return None
    if len(items) > MOST_TASKS:
        raise source.too_large(f"{MOST_TASKS:,} tasks")
    around = Surroundings(outline, items)
    listing = Listing(tool="spec-kit", goal=around.goal())
    listing.notes = [each.start + 1 for each in around.loose_items() if each.boxed]
    references = References(_LABEL, map(_label, items))
    ticked = {_label(each) for each in outline.items if each.boxed and each.done}
    sequence, section, places = Sequence(), outline.root, {}
    for item in items:
        text, label = outline.text(item), _label(item)
        if item.done or (item.kind == "heading" and (label in ticked or _says_done(item, text))):
            listing.add_done(label)
            continue
        start = _START.match(item.title)
        title = references.without_dependencies(item.title[start.end() if start else 0 :])
        entry = listing.add(entry_of(label, title.replace(" [P]", ""), text, around.context(item)))
        entry.depends_on, entry.mentions = references.dependencies(text), mentions_in(text)
        entry.only_checks = only_checks(title)
        # spec-kit finishes each phase before the next, and a story's tests before its code.
        if item.section is not section:
            sequence.wait()
        sequence.add(entry, parallel="[P]" in text.partition("\n")[0])
        section, places[entry] = item.section, item
    _add_noted_order(listing, references)
    _pair_tests_with_code(places, outline)
    return listing


def _label(item: OutlineItem) -> str:
    start = _START.match(item.title)
    return start["label"] if start else ""


def _task_items(outline: Outline) -> list[OutlineItem]:
    """Return the checkboxes with an id, or the headings where the ids stand in those."""
    labelled = [each for each in outline.items if _label(each)]
    headings = [each for each in labelled if each.kind == "heading"]
    boxes = [each for each in labelled if each.kind != "heading" and each.boxed]
    if not (headings or boxes):
        # Some lists have lost their checkboxes. Later items with the same id are notes on a task.
        return _unboxed(list({_label(each): each for each in reversed(labelled)}.values()))
    inside = set(headings)
    outside = {_label(each) for each in boxes if inside.isdisjoint(each.ancestors())}
    chosen = headings if len({*map(_label, headings)}) >= len(outside) else boxes
    labels = {_label(each) for each in chosen}
    # "T5" may be the first word of any task.
    if len(labels) < 2 and not any(re.search(r"\d{3}", label) for label in labels):
        return []
    if chosen is boxes:
        # A checkbox that someone has added to such a list is a task too.
        lists = {each.list_start for each in boxes}
        chosen = [e for e in outline.items if e.boxed and e.title and e.list_start in lists]
    # What is nested in an open task is a part of it.
    still_open = {each for each in chosen if not each.done}
    return [each for each in chosen if still_open.isdisjoint(each.ancestors())]


def _unboxed(labelled: list[OutlineItem]) -> list[OutlineItem]:
    numbered = [each for each in labelled if re.search(r"\d{3}", _label(each))]
    outermost = [each for each in numbered if each.parent is each.section]
    # In a list that is about something else, few items start with such an id.
    sections = {each.section for each in outermost}
    items = sum(child.kind != "heading" for each in sections for child in each.children)
    is_list = len(outermost) > max(items // 2, 1)
    return sorted(outermost, key=lambda each: each.start) if is_list else []


def _says_done(heading: OutlineItem, text: str) -> bool:
    boxes = [each.done for each in heading.descendants() if each.boxed]
    has_tick = re.search(r"\[[xX]\]|✅", heading.title) or _STATUS_DONE.search(text)
    return bool(has_tick) or (bool(boxes) and all(boxes))


def _add_noted_order(listing: Listing, references: References) -> None:
    """Follow notes such as "T008 blocks T009". Being prose, they never turn the list round."""
    place = {entry: number for number, entry in enumerate(listing.entries)}
    orders = (each for line in listing.goal.split("\n") for each in references.orders(line[:1000]))
    noted: dict[Entry, set[Entry]] = {}
    for _, (earlier, later) in zip(range(_MOST_NOTES), orders, strict=False):
        first = {entry for label in earlier[:200] for entry in listing.labels.get(label, ())}
        for entry in (entry for label in later[:200] for entry in listing.labels.get(label, ())):
            noted.setdefault(entry, set()).update(first)
    for entry, first in noted.items():
        entry.after += tuple(each for each in first if place[each] < place[entry])


def _pair_tests_with_code(places: dict[Entry, OutlineItem], outline: Outline) -> None:
    """Give the tests that are written before their code to the last task of that code's phase."""
    asked: dict[str, bool] = {}
    phases: dict[OutlineItem, list[Entry]] = {}
    for entry, item in places.items():
        inner = [each for each in item.ancestors() if each.parent and each is not outline.top]
        phases.setdefault(inner[-1] if inner else outline.root, []).append(entry)
        for text in entry.context:
            if text not in asked:
                asked[text] = bool(_TESTS_FIRST.search(text) or text.startswith("Tests for"))
    waiting: list[Entry] = []
    for entries in phases.values():
        code = [each for each in entries if not _only_tests(each)]
        # For each name, the first task that writes a file of that name.
        written = {name: each for each in reversed(code) for name in _subjects(each)}
        for entry in entries:
            if code and entry is code[-1]:
                entry.completes, waiting = waiting, []
            elif _only_tests(entry):
                authors = (places[written[name]] for name in _subjects(entry) if name in written)
                is_early = any(each.start > places[entry].start for each in authors)
                if is_early or any(asked[text] for text in entry.context):
                    waiting.append(entry)


def _subjects(entry: Entry) -> set[str]:
    """Return `user` for a task that writes `src/user.py` or `tests/test_user.py`."""
    names = (each.path.rpartition("/")[2] for each in entry.mentions if each.use != "read")
    return {re.sub(r"^test_|(?:_test|_spec|Tests?)?\..*", "", name) for name in names} - {""}


def _only_tests(entry: Entry) -> bool:
    paths = [each.path for each in entry.mentions if each.use != "read"]
    return bool(paths) and all(map(is_test, paths)) and not entry.title.startswith("Run ")
