"""Makes the tasks of a plan from what the reader of a format has found."""

import graphlib
import re
from collections import Counter

from orchestrator.drafting.task_list import DraftTask, TaskList, words_of
from orchestrator.drafting.task_lists.listing import Entry, Listing
from orchestrator.drafting.task_lists.order import needs_of
from orchestrator.drafting.task_lists.source import MOST_TEXT, Source
from orchestrator.drafting.task_lists.touches import Files
from orchestrator.errors import BadInput
from orchestrator.text import listed, one_line

_FILLERS = frozenset(["a", "an", "and", "for", "in", "of", "on", "the", "to", "with"])
_MOST_NEEDS = 50_000
_REMARKS_SHOWN = 10
# A test that fails keeps its task from landing, so it cannot simply be written first.
_TESTS_FIRST = (
    "The code for these tests comes in later tasks. Mark each test that cannot pass yet as an "
    "expected failure, in a way that lets it pass too, and import that code inside the test."
)
_TESTS_DUE = "{} marked tests as expected failures. Remove the mark from each that now passes."


def assemble(listing: Listing, source: Source, files: Files) -> TaskList:
    entries = listing.entries
    if sum(len(text) for each in entries for text in (each.text, *each.context)) > MOST_TEXT:
        raise source.too_large("4 MiB for all briefs, each with the text of its section")
    files.expect(entries)
    tasks = _tasks(entries, files)
    stated, unknown = _stated(listing, source)
    touches = {entry: task.touches for entry, task in tasks.items()}
    place, count = {entry: number for number, entry in enumerate(entries)}, 0
    try:
        for entry, needs in needs_of(entries, stated, touches):
            if (count := count + len(needs)) > _MOST_NEEDS:
                raise source.too_large(f"{_MOST_NEEDS:,} dependencies")
            tasks[entry].needs = [tasks[each].id for each in sorted(needs, key=place.__getitem__)]
    except graphlib.CycleError as error:
        chain = one_line(" depends on ".join(each.label for each in error.args[1][::-1]), 600)
        raise BadInput(f"{source.path} has a cycle; remove one link of: {chain}") from None
    remarks = [f"read as a list of {listing.tool}"] if listing.tool else []
    remarks += [f"left out: {each}" for each in listing.left_out]
    remarks += [f"dependencies on no task of the list: {listed(unknown)}"] if unknown else []
    remarks += listing.remarks[:_REMARKS_SHOWN]
    return TaskList(list(tasks.values()), listing.goal, listing.done, listing.notes, remarks)


def _tasks(entries: list[Entry], files: Files) -> dict[Entry, DraftTask]:
    tasks: dict[Entry, DraftTask] = {}
    used = Counter(["final"])
    for entry in entries:
        title = one_line(entry.title, 72).rstrip(":")
        brief = "\n\n".join([entry.text, *(f"Part of: {each}" for each in entry.context)])
        task = DraftTask(_new_id(entry.label, title, len(tasks) + 1, used), brief, title or None)
        task.gates, task.touches = entry.gates, entry.touches or files.touches(entry)
        task.may_change_nothing = entry.only_checks and not task.touches
        if earlier := [tasks[each] for each in entry.completes]:
            task.brief += f"\n\n{_TESTS_DUE.format(listed(each.id for each in earlier))}"
            for each in earlier:
                each.brief += f"\n\n{_TESTS_FIRST}"
            if task.touches and not entry.touches:
                paths = [*task.touches, *(path for each in earlier for path in each.touches)]
                task.touches = list(dict.fromkeys(paths)) if all(e.touches for e in earlier) else []
        tasks[entry] = task
    return tasks


def _new_id(label: str, title: str, number: int, used: Counter[str]) -> str:
    words = [word for word in words_of(title) if word not in _FILLERS][: 3 if label else 4]
    own = words_of(label[:40])
    # An id in words says enough by itself.
    stem = "-".join(own if re.search("[a-z]{5}", label) else [*own, *words])[:40].rstrip("-")
    name = stem = stem if own or re.search("[a-z]", stem) else f"task-{number}"
    while used[name]:
        used[stem] += 1
        name = f"{stem}-{used[stem]}"
    used[name] += 1
    return name


def _stated(listing: Listing, source: Source) -> tuple[dict[Entry, list[Entry]], list[str]]:
    """Return the open tasks that each says it depends on, and the ids that the list lacks."""
    stated: dict[Entry, list[Entry]] = {}
    unknown, count = [], 0
    for entry in listing.entries:
        labels = [each for each in dict.fromkeys(entry.depends_on) if each != entry.label]
        unknown += [f"{entry.label} on {each}" for each in labels if each not in listing.labels]
        found = (each for label in labels for each in listing.labels.get(label, ()))
        stated[entry] = [each for each in dict.fromkeys(found) if each is not entry]
        if (count := count + len(stated[entry])) > _MOST_NEEDS:
            raise source.too_large(f"{_MOST_NEEDS:,} dependencies")
    return stated, unknown
