"""Works out what each task needs, from its place, its dependencies and its `touches`.

Sets of tasks are the bits of an integer, so that thousands of tasks take no time.
"""

import graphlib
import heapq
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.drafting.task_lists.listing import Entry
from orchestrator.model.shared_files import is_shared

Graph = Mapping[Entry, Sequence[Entry]]


def needs_of(
    entries: list[Entry], stated: Graph, touches: Mapping[Entry, list[str]]
) -> Iterator[tuple[Entry, list[Entry]]]:
    """Yield each task with those that it needs. Raise CycleError if `stated` has a cycle."""
    by_place = _by_place(entries)
    order = _sorted(by_place, stated)
    bit = {entry: 1 << number for number, entry in enumerate(order)}
    placed, overlapping = _placed_before(by_place, bit), _overlapping(touches, bit)
    ancestors: dict[Entry, int] = {}
    for entry in order:
        # Where a stated dependency runs against the list, the list gives way.
        wanted = (placed[entry] | overlapping[entry]) & (bit[entry] - 1)
        wanted |= sum(bit[each] for each in stated[entry])
        needs, reached = dict.fromkeys(stated[entry]), 0
        while left := wanted & ~reached:
            latest = order[left.bit_length() - 1]
            needs[latest] = None
            reached |= bit[latest] | ancestors[latest]
        ancestors[entry] = reached
        yield entry, list(needs)


def _by_place(entries: list[Entry]) -> list[Entry]:
    """Return the tasks so that each follows its `after`. Only waves depart from the list."""
    ordered: dict[Entry, None] = {}
    # Many tasks share one `after`, which may be long.
    opened: set[int] = set()
    pending = entries[::-1]
    while pending:
        after = pending[-1].after
        if id(after) in opened:
            ordered.setdefault(pending.pop())
        else:
            opened.add(id(after))
            pending += [each for each in reversed(after) if each not in ordered]
    return list(ordered)


def _sorted(entries: list[Entry], stated: Graph) -> list[Entry]:
    """Keep the order, but hold each task back until its dependencies have come."""
    place = {entry: number for number, entry in enumerate(entries)}
    sorter = graphlib.TopologicalSorter(stated)
    sorter.prepare()
    order: list[Entry] = []
    ready: list[int] = []
    while sorter.is_active():
        for entry in sorter.get_ready():
            heapq.heappush(ready, place[entry])
        order.append(entries[heapq.heappop(ready)])
        sorter.done(order[-1])
    return order


def _placed_before(by_place: list[Entry], bit: dict[Entry, int]) -> dict[Entry, int]:
    before: dict[Entry, int] = {}
    shared: dict[int, int] = {}
    for entry in by_place:
        if id(entry.after) not in shared:
            shared[id(entry.after)] = 0
            for each in entry.after:
                shared[id(entry.after)] |= bit[each] | before[each]
        before[entry] = shared[id(entry.after)]
    return before


def _overlapping(touches: Mapping[Entry, list[str]], bit: dict[Entry, int]) -> dict[Entry, int]:
    """For each task, those that the lead would not run beside it, as their `touches` overlap."""
    stems = {entry: _stems(paths) for entry, paths in touches.items()}
    owners: dict[str, int] = {}
    for entry, own in stems.items():
        for stem in own:
            owners[stem] = owners.get(stem, 0) | bit[entry]
    rivals, shorter = dict(owners), list[str]()
    # Sorted, the stems that start with a given one follow it directly.
    for stem in sorted(owners):
        shorter = [each for each in shorter if stem.startswith(each)]
        for each in shorter:
            rivals[each] |= owners[stem]
            rivals[stem] |= owners[each]
        shorter.append(stem)
    found = dict.fromkeys(bit, 0)
    for entry, own in stems.items():
        for stem in own:
            found[entry] |= rivals[stem]
    return found


def _stems(paths: list[str]) -> set[str]:
    """Return what the names of all files under each path start with."""
    normal = [posixpath.normpath(path) for path in paths if not is_shared(path, None)]
    # A task that may change everything works alone anyway.
    return set() if "." in normal else {re.split(r"[*?[]", f"{path}/")[0] for path in normal}
