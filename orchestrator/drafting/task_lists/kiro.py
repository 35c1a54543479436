"""Reads the `tasks.md` of Kiro: `- [ ] 2. A group`, with `- [ ] 2.1 A task` in it."""

import json
import re
from itertools import groupby

from orchestrator.drafting.task_lists.listing import Entry, Listing, Sequence
from orchestrator.drafting.task_lists.markdown_tasks import Surroundings, entry_of, only_checks
from orchestrator.drafting.task_lists.markdown_tree import OutlineItem
from orchestrator.drafting.task_lists.mentions import mentions_in
from orchestrator.drafting.task_lists.references import References
from orchestrator.drafting.task_lists.source import MOST_TASKS, Source
from orchestrator.errors import BadInput
from orchestrator.text import listed

_LABEL = r"\d{1,4}(?:\.\d{1,3}){0,3}[a-z]?(?![^\W_])"
_START = re.compile(rf"(?P<label>{_LABEL})(?P<dot>[.):])?\*?\s+(?P<parallel>\(P\)\s*)?")
_REQUIREMENTS = re.compile(r"^[ \t-]*+_Requirements?:", re.M)
_CHECKPOINT = re.compile(r"(?:final )?checkpoint(?: \d+)?(?:$| ?[-:\u2013\u2014])", re.I)


def read(source: Source) -> Listing | None:
    outline = source.outline
    boxes = [each for each in outline.items if each.boxed and each.kind != "heading"]
    labels = {each: label for each in boxes if (label := _label(each))}
    if not _is_kiro(source, labels, boxes):
        return None
    if len(labels) > MOST_TASKS:
        raise source.too_large(f"{MOST_TASKS:,} tasks")
    # A checkbox that someone has added to such a list is a task too.
    lists = {each.list_start for each in labels}
    labels = {e: labels.get(e, "") for e in boxes if e.title and e.list_start in lists}
    # Some files put 2.1 beside 2, and not in it.
    grouped = {group for label in labels.values() for group in _groups(label)}
    holders = {above for each in labels for above in each.ancestors()}
    groups = {name: each for each, name in labels.items() if name in grouped or each in holders}
    tasks = [each for each in labels if each not in holders and labels[each] not in grouped]
    beside = {name: outline.text(each) for name, each in groups.items() if each not in holders}
    around = Surroundings(outline, [each for each in labels if each not in holders])
    listing = Listing(tool="Kiro", goal=around.goal())
    listing.notes = [each.start + 1 for each in around.loose_items() if each.boxed]
    references = References(_LABEL, labels.values(), needs_keyword=True)
    sequence, optional, checkpoints = Sequence(), [], []
    last_group: list[str] = []
    for item in tasks:
        label, text, start = labels[item], outline.text(item), _START.match(item.title)
        title = item.title[start.end() if label and start else 0 :]
        above = _groups(label)
        context = (*(beside[name] for name in above if name in beside), *around.context(item))
        entry = entry_of(label, references.without_dependencies(title), text, context)
        for name in (label, *above):
            listing.labels.setdefault(name, [])
        # To Kiro, `[-]` is a task that was started.
        if item.done and item.mark != "-":
            listing.add_done(label)
        elif item.starred or any(groups[name].starred for name in above if name in groups):
            optional.append(label)
        elif _CHECKPOINT.match(title) and not entry.gates:
            checkpoints.append(label)
        else:
            listing.add(entry)
            for name in above:
                listing.labels[name].append(entry)
            entry.depends_on = [each for each in references.dependencies(text) if each not in above]
            entry.mentions, entry.only_checks = mentions_in(text), only_checks(title)
            if above != last_group:
                sequence.wait()
            sequence.add(entry, parallel=bool(start and start["parallel"]))
            last_group = above
    if optional:
        listing.left_out.append(f"optional, unless you remove the `*`: {listed(optional)}")
    if checkpoints:
        listing.left_out.append(f"checkpoints, as each landing is tested: {listed(checkpoints)}")
    if waves := _waves(source):
        _order_by_waves(listing, waves)
    return listing


def _label(item: OutlineItem) -> str:
    start = _START.match(item.title)
    # "3 retries" has no label.
    return start["label"] if start and (start["dot"] or "." in start["label"]) else ""


def _groups(label: str) -> list[str]:
    """Return `2.1` and `2` for `2.1.3`."""
    parts = label.split(".")
    return [".".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]


def _is_kiro(source: Source, labels: dict[OutlineItem, str], boxes: list[OutlineItem]) -> bool:
    """Numbered checkboxes alone may be written by hand, where `[-]` means something else."""
    if not labels:
        return False
    if ".kiro" in source.path.absolute().parts or _REQUIREMENTS.search(source.text):
        return True
    outermost = [each for each in boxes if not any(above.boxed for above in each.ancestors())]
    is_numbered = 2 * sum(each in labels for each in outermost) > len(outermost)
    known = set(labels.values())
    return is_numbered and any(group in known for label in known for group in _groups(label))


def _waves(source: Source) -> list[list[str]]:
    """Return the labels of each wave of the file's "Task Dependency Graph"."""
    for line, content in source.outline.fences:
        if re.match(r'\s*\{\s*"waves"', content):
            try:
                # As numbers, 2.1 and 2.10 would be the same.
                waves = json.loads(content, parse_float=str, parse_int=str)["waves"]
                tasks = (each if isinstance(each, list) else each["tasks"] for each in waves)
                return [[label.rstrip(".") for label in each] for each in tasks]
            except (ValueError, KeyError, TypeError, AttributeError):
                form = '{"waves": [{"tasks": ["1.1", "1.2"]}]}'
                problem = f"the graph cannot be read; write it as {form}, or remove it"
                raise BadInput(f"{source.path}:{line + 1}: {problem}") from None
    return []


def _order_by_waves(listing: Listing, waves: list[list[str]]) -> None:
    wave_of = {label: number for number, labels in enumerate(waves) for label in labels}
    if not wave_of.keys() & listing.labels.keys():
        return
    ranks: dict[Entry, tuple[int, int]] = {}
    names: dict[Entry, str] = {}
    latest = -1
    for place, entry in enumerate(listing.entries, 1):
        named = (each for each in (entry.label, *_groups(entry.label)) if each in wave_of)
        if name := next(named, ""):
            ranks[entry], names[entry] = (wave_of[name], 0), name
            latest = max(latest, wave_of[name])
        else:
            # The graph leaves some tasks out. Such a one follows all that stand above it.
            ranks[entry] = (latest, place)
    before: tuple[Entry, ...] = ()
    for _, members in groupby(sorted(ranks, key=ranks.__getitem__), ranks.__getitem__):
        # Where a wave names a group, that group's tasks keep their order.
        last: dict[str | None, Entry] = {}
        for entry in members:
            earlier = last.get(names.get(entry))
            entry.after, last[names.get(entry)] = (earlier,) if earlier else before, entry
        before = tuple(last.values())
