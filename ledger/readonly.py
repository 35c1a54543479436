"""Telling whether a read-only delegate changed the repository."""

import re
from pathlib import Path
from typing import Literal

from ledger import checkout, progress
from ledger.encoding import Json, pretty, read_object
from ledger.files import write_atomically
from ledger.model import Closed
from ledger.records import Records

_DWP_MARK = re.compile(r"read-only tree (\w+)")


class TreeState(Closed):
    version: Literal[1]
    head: str
    uncommitted: dict[str, str | None]


def remember_tree(records: Records, delegation_id: str) -> str:
    """Save the tree's content, and give the note by which DWP's own tools check the delegate."""
    if head := checkout.head(records.repo):
        state = TreeState(version=1, head=head, uncommitted=checkout.uncommitted(records.repo))
        write_atomically(_state_path(records, delegation_id), pretty(state.model_dump()))
    return f"read-only tree {checkout.dwp_tree_mark(records.repo)}"


def violation(records: Records, launch: Json) -> str | None:
    mark = _DWP_MARK.match(launch.get("note", ""))
    if launch.get("worktree", "") is not None or not mark:
        return None
    path = _state_path(records, launch["delegation_id"])
    if not path.exists():
        unchanged = checkout.dwp_tree_mark(records.repo) == mark[1]
        return None if unchanged else "the working tree changed"
    changed = _unexplained(records, launch, TreeState.checked(read_object(path), str(path)))
    return f"these paths changed: {', '.join(map(ascii, changed[:20]))}" if changed else None


def _unexplained(records: Records, launch: Json, before: TreeState) -> list[str]:
    repo = records.repo
    surfaces = {other.id: other.touched_surface for other in records.contract.tasks}
    own = surfaces.pop(launch["task"], [])
    # Where git does not ignore the plan's folder, our own writes show as changes.
    excused = [str(records.folder.relative_to(repo))]
    for name, surface in surfaces.items():
        if _worked_since(records, name, launch["seq"]):
            excused += surface
    edited = checkout.uncommitted(repo).keys() - before.uncommitted.keys()
    edited |= {
        path for path, was in before.uncommitted.items() if checkout.content(repo / path) != was
    }
    committed = checkout.committed_since(repo, before.head) - before.uncommitted.keys()
    # A commit has no known author, so it counts only where it touches the delegate's own task.
    suspect = edited | {path for path in committed if checkout.within(path, own)}
    return sorted(path for path in suspect if not checkout.within(path, excused))


def _worked_since(records: Records, task: str, seq: int) -> bool:
    status = progress.status(records, task)
    if status == "completed":
        return any(event.get("task") == task for event in records.journal.after(seq))
    return status == "in_progress"


def _state_path(records: Records, delegation_id: str) -> Path:
    return records.folder / "analysis_results" / "delegations" / delegation_id / "tree.json"
