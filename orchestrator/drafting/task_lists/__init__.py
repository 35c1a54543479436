"""Reads a task list, without a model. Each format has a module with one `Reader`."""

from collections.abc import Callable
from pathlib import Path

from orchestrator.drafting.task_list import TaskList
from orchestrator.drafting.task_lists import dwp, hand_written, kiro, spec_kit, task_master
from orchestrator.drafting.task_lists.assembly import assemble
from orchestrator.drafting.task_lists.listing import Listing
from orchestrator.drafting.task_lists.source import Source, read_source
from orchestrator.drafting.task_lists.touches import Files, files_around
from orchestrator.errors import BadInput
from orchestrator.settings.toolchain import Package

# It returns None for a file that is not in its format.
Reader = Callable[[Source], Listing | None]

_TOOLS: tuple[Reader, ...] = (task_master.read, dwp.read, spec_kit.read, kiro.read)


def read_task_list(path: Path, package: Package) -> TaskList:
    """Return the open tasks of the list at `path`, for a plan that works in `package`."""
    source = read_source(path, package.repo)
    try:
        listings = (read(source) for read in _TOOLS)
        listing = next(filter(None, listings), None) or hand_written.read(source)
    except RecursionError:
        raise BadInput(f"{path} nests too deeply; simplify it") from None
    if listing.entries:
        # A large repository takes a while to go through.
        names_paths = any(each.mentions for each in listing.entries)
        return assemble(listing, source, files_around(path, package) if names_paths else Files([]))
    if listing.left_out:
        raise BadInput(f"{path} has no task to run: {'; '.join(listing.left_out)}")
    if listing.notes and not listing.done:
        problem = f"the list in line {listing.notes[0]} was read as notes, because of its heading"
        raise BadInput(f"{path}: {problem}; put the tasks under one such as `## Tasks`")
    if listing.done:
        raise BadInput(f"{path} has only tasks that are done; add one that is open")
    advice = "add a line such as `- [ ] Store a due date`"
    raise BadInput(f"{path} has no task list; {advice}, or use `{source.plan_command}`")
