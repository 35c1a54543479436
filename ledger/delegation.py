"""Guarded delegation: one launch, then exactly one terminal state."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NoReturn

from ledger import checkout, progress
from ledger.abilities import transport_problem
from ledger.contract import Contract
from ledger.encoding import Json, file_digest, pretty, read_object
from ledger.errors import LedgerError
from ledger.events import Actor
from ledger.files import write_atomically
from ledger.model import Closed
from ledger.records import Author, Records, present, transaction

# A launch has these fields, and the event that ends it repeats them.
_REPEATED = ("task", "delegation_id", "transport", "via", "kind", "profile", "target", "worktree")
_DWP_MARK = re.compile(r"read-only tree (\w+)")


def launch(records: Records, request: Json, own_transports: Mapping[str, str], by: Author) -> Json:
    with records.reading():
        problem = _contract_problem(records, request)
        if not problem and (sign := _sign_of_a_delegate(records, by.actor)):
            problem = f"a delegate never delegates, and {sign}"
    # Detecting an addon can take seconds, so it happens before the lock is taken.
    via, transport = str(request.get("via") or ""), str(request.get("transport") or "")
    if not (via and transport):
        problem = problem or "a launch needs the fields via and transport"
    problem = problem or transport_problem(records.repo, own_transports, via, transport)
    return _launch(records, request, problem, by)


@transaction
def _launch(records: Records, request: Json, problem: str | None, by: Author) -> Json:
    task = request["task"]
    if problem := _contract_problem(records, request) or problem:
        _refuse(records, task, problem)
    if unknown := sorted(request.keys() - {*_REPEATED, "prompt_digest"}):
        _refuse(records, task, f"a launch has no field {unknown[0]!r}")
    payload = {**request, "state": "launched"}
    event = _draft(records, payload, by)
    if request["delegation_id"] in records.history.delegations:
        _refuse(records, task, f"the delegation id {request['delegation_id']} is already used")
    if _read_only(request):
        mark = remember_tree(records, request["delegation_id"])
        note = f"{mark} | {by.note}" if by.note else mark
        event = _draft(records, payload, Author(by.actor, note))
    return records.commit(event)


@transaction
def finish(
    records: Records, delegation_id: str, outcome: Json, by: Author, task: str | None = None
) -> Json:
    """End a delegation. `outcome` has its `state`, and may have a `result_path`."""
    latest = records.history.delegations.get(delegation_id)
    if latest is None:
        unknown = f"no delegation {delegation_id!r} was launched"
        _refuse(records, task or "(no task)", unknown if delegation_id else "give a delegation_id")
    task = task or latest["task"]
    if task != latest["task"]:
        _refuse(records, task, f"delegation {delegation_id} belongs to {latest['task']}")
    if latest["state"] != "launched":
        _refuse(records, task, f"delegation {delegation_id} is already {latest['state']}")
    payload = {name: latest[name] for name in _REPEATED if name in latest} | outcome
    _draft(records, payload, by)
    if "result_path" in outcome and (result := _result_file(records, outcome["result_path"])):
        payload["result_digest"] = f"sha256:{file_digest(result)}"
    if change := violation(records, latest):
        records.write("delegation", {**payload, "state": "failed"}, by)
        _refuse(records, task, f"read-only delegation {delegation_id} failed: {change}")
    return records.write("delegation", payload, by)


def collected(state: object, result_path: object) -> Json:
    if state not in ("completed", "failed"):
        raise LedgerError(f"a collected delegation is completed or failed, not {state!r}")
    return present(state=state, result_path=result_path)


def plan_problem(contract: Contract) -> str | None:
    """Why no task of this plan may be delegated, if none may."""
    if problem := contract.generation.lacks("delegation"):
        return problem
    if "agent_delegation" not in contract.permissions.granted:
        return "the contract does not grant agent_delegation"
    return None


def _contract_problem(records: Records, request: Json) -> str | None:
    contract, task = records.contract, request["task"]
    if problem := plan_problem(contract):
        return problem
    if not records.approved:
        return "the contract that grants agent_delegation is not approved"
    if task not in contract.tasks_by_id:
        return f"the contract has no task {task!r}"
    if progress.started_seq(records, task) is None:
        return f"{task} has not started"
    if progress.status(records, task) == "completed":
        return f"{task} is already completed"
    if contract.task(task).parallel_safe:
        return None
    if not _read_only(request):
        return f"{task} is not parallel_safe, so only a read-only delegate (worktree null) may run"
    if checkout.head(records.repo) is None:
        return f"{task} is not parallel_safe, and without git nothing shows a delegate read-only"
    return None


def _sign_of_a_delegate(records: Records, actor: Actor | None) -> str | None:
    if os.environ.get("HERDR_PEERS_DEPTH", "0").strip() not in ("", "0"):
        return "HERDR_PEERS_DEPTH marks this process as one"
    lane_plan = os.environ.get("SWARMLEAD_LANE") and os.environ.get("SWARMLEAD_PLAN")
    if lane_plan and Path(lane_plan).resolve() == records.folder.resolve():
        return "this process runs in one of the plan's lanes"
    if actor and actor.identity in records.history.launches:
        return f"{actor.identity} is one"
    repo = records.repo.resolve()
    for name, launch in records.history.open_delegations.items():
        worktree = (repo / (launch.get("worktree") or ".")).resolve()
        if not repo.is_relative_to(worktree) and Path.cwd().is_relative_to(worktree):
            return f"this process runs in the worktree of {name}"
    return None


def _result_file(records: Records, pointer: str) -> Path | None:
    """The result, unless a link leads out of the plan and the repository."""
    found = records.locate(pointer)
    homes = (records.folder.resolve(), records.repo.resolve())
    return found if found and any(map(found.resolve().is_relative_to, homes)) else None


def _read_only(request: Json) -> bool:
    return request.get("worktree", "") is None


def _draft(records: Records, payload: Json, by: Author) -> Json:
    try:
        return records.draft("delegation", payload, by)
    except LedgerError as error:
        _refuse(records, payload["task"], str(error))


def _refuse(records: Records, task: str, reason: str) -> NoReturn:
    records.refuse(f"delegate {task}", "dispatch", reason)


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
    uncommitted = before.uncommitted.items()
    edited |= {path for path, was in uncommitted if checkout.content(repo / path) != was}
    committed = checkout.committed_since(repo, before.head) - before.uncommitted.keys()
    # A commit has no known author, so it counts only where it touches the delegate's own task.
    suspect = edited | {path for path in committed if checkout.within(path, own)}
    return sorted(path for path in suspect if not checkout.within(path, excused))


def _worked_since(records: Records, task: str, seq: int) -> bool:
    if progress.status(records, task) == "completed":
        return any(event.get("task") == task for event in records.journal.after(seq))
    return progress.started_seq(records, task) is not None


def _state_path(records: Records, delegation_id: str) -> Path:
    return records.folder / "analysis_results" / "delegations" / delegation_id / "tree.json"
