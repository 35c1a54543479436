"""Carries out an amendment: one of the developer's commands, or an adjustment by the lead.

Each step can be repeated, and the fact comes last, so a successor finishes what a crash cut short.
"""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from ledger import LedgerBusy, LedgerError
from orchestrator.core import facts, syncing
from orchestrator.core.additions import Addition
from orchestrator.core.state import State
from orchestrator.errors import WrongState
from orchestrator.plan import adjusting, diff_reviewer, edits
from orchestrator.plan.contract import Past, plan_files, revised_contract, task_text
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.plan.survey import is_on_branch
from orchestrator.settings.model import FINAL_TASK, Settings
from orchestrator.system.files import read_json, write_file, write_json
from orchestrator.system.git import Git

# The result of every check depends on these settings.
_SHARED_BY_CHECKS = (
    *("workdir", "test", "exempt", "install", "setup", "teardown"),
    *("keep_out", "copied", "shared", "keep", "gate_timeout", "review", "sandbox"),
)
_REASONS = {
    "apply": "swarm.toml was edited and applied",
    "skip": "{} was skipped",
    "restore": "{} is no longer skipped",
    "widen": "the lane of {} asked for wider touches",
    "add": "a task was added",
}


def stage(layout: Layout, edited: Settings) -> str:
    """Keep the settings for an `apply` where no lane may write, and give the request's id."""
    request = os.urandom(8).hex()
    write_json(_staged(layout, request) / "edited.json", edited.model_dump(by_alias=True))
    return request


def carry_out(records: PlanRecords, request: facts.Requested) -> facts.Amended | facts.Declined:
    assert request.letter is not None
    try:
        return _amend(records, request, _staged(records.layout, request.letter))
    except (LedgerError, WrongState, ValueError) as error:
        # A request that stays open would end each later lead in the same way.
        if isinstance(error, LedgerBusy) or isinstance(error.__cause__, OSError):
            raise
        return facts.Declined(request=request.letter, reason=str(error))


def forget(layout: Layout, request: facts.Requested) -> None:
    shutil.rmtree(_staged(layout, request.letter or ""), ignore_errors=True)


class _Decision(BaseModel):
    old: Settings
    new: Settings
    skipped: set[str]
    added: Addition | None
    waiting: list[str]


def _decide(
    layout: Layout, old: Settings, state: State, request: facts.Requested, staged: Path
) -> _Decision:
    skipped = {task.id for task in state.tasks.values() if task.skipped}
    skipped -= {FINAL_TASK} if old.tasks else set()
    new, added, waiting = old, None, list[str]()
    if request.kind == "apply":
        if (document := read_json(staged / "edited.json")) is None:
            raise WrongState("the edits were lost before they took effect; apply them again")
        edited = Settings.model_validate(document)
        new = edits.as_applied(old, edited, state)
        skipped.update(edits.given_up(old, edited, state))
    elif request.kind == "skip":
        skipped.add(_skippable(layout, state, request.task or ""))
    elif request.kind == "restore":
        skipped.discard(request.task or "")
    elif request.kind == "widen":
        new = adjusting.widened(old, state, request.task or "", request.paths or ())
    elif request.addition:
        new, added, waiting = adjusting.with_task(old, state, request.addition)
        skipped.update([_droppable(state, added)] if added.origin == "drop" else [])
        skipped.update(_replaced_sync(state) if added.origin == "sync" else [])
    if new.tasks and all(task.id in skipped for task in new.tasks):
        skipped.add(FINAL_TASK)
    return _Decision(old=old, new=new, skipped=skipped, added=added, waiting=waiting)


def _amend(records: PlanRecords, request: facts.Requested, staged: Path) -> facts.Amended:
    layout, snapshot = records.layout, StoredSettings.load(records.layout)
    state = records.state(snapshot)
    if request.kind in ("reopen", "land"):
        return _taken_up_again(records, state, request)
    # The contract changes before the journal does. A successor must finish what was begun, even if
    # it would now decline it, or the contract would keep a task that no fact has added.
    if not (saved := staged / "decision.json").exists():
        decision = _decide(layout, snapshot.settings, state, request, staged)
        write_json(saved, decision.model_dump(mode="json", by_alias=True))
    decided = _Decision.model_validate(read_json(saved))
    old, new, skipped, added = decided.old, decided.new, decided.skipped, decided.added
    were_skipped = {task.id for task in state.tasks.values() if task.skipped}
    # They are saved, because the revised contract no longer has them all.
    write_json(staged / "needs.json", _declared_needs(records, state), replace=False)
    needs = {task.id: task.needs for task in new.tasks} or read_json(staged / "needs.json")
    merges = [each.id for each in (*state.rules.additions, added) if each and each.merges]
    past = _past(records, state, skipped, needs)._replace(merges=merges)
    _revise(records, old, new, past, request)
    if new != old:
        replace(snapshot, settings=new).save(layout)

    changed = {
        task.id: "\n".join(edits.changes(old.task(task.id), task))
        for task in new.tasks
        if state.has_history(task.id) and request.kind == "apply"
    }
    reworded = [name for name in changed if task_text(old.task(name)) != task_text(new.task(name))]
    done = [t.id for t in state.tasks.values() if t.phase == "done" and t.id not in skipped]
    reopened = [name for name in done if new.tasks and records.ledger.status(name) != "completed"]
    closed = {*done, *skipped} - set(reopened)
    is_open = were_skipped - skipped if new.plan else any(t.id not in closed for t in new.tasks)
    if FINAL_TASK not in reopened and is_open:
        reopened += _final_if_run(state)
    if new.finish.delivers and diff_reviewer.is_owed(layout.repo, state):
        reopened += [n for n in done if state.tasks[n].rule.reviews_all and n not in reopened]
    lacking = {name: tuple(n for n in needs[name] if n in skipped) for name in needs}
    return facts.Amended(
        request=request.letter or "",
        contract=records.ledger.contract_id,
        changed={name: text for name, text in changed.items() if text},
        reworded=tuple(name for name in reworded if changed[name]),
        reopened=tuple(reopened),
        skipped=tuple(sorted(skipped - were_skipped)),
        restored=tuple(sorted(were_skipped - skipped)),
        goes_without={name: gone for name, gone in lacking.items() if gone},
        affects_all=any(getattr(old, key) != getattr(new, key) for key in _SHARED_BY_CHECKS),
        by_lead=request.by is not None,
        added=added,
        waiting=tuple(decided.waiting),
        granted={request.task: request.paths} if request.task and request.paths else {},
    )


def _final_if_run(state: State) -> list[str]:
    """What it has found so far, passed or failed, is about a branch or gates that will change."""
    if (final := state.final_review) is None:
        return []
    has_failed = final.rule.gates_first and (final.phase == "pending" or final.escalation)
    return [final.id] if final.phase == "done" or has_failed else []


def _taken_up_again(records: PlanRecords, state: State, request: facts.Requested) -> facts.Amended:
    """Carry out `reopen` or `land`, which leave the contract as it is."""
    task = state.tasks.get(request.task or "")
    if task is None or task.skipped:
        raise WrongState(f"the plan no longer has {request.task}")
    if task.lane and request.kind == "land":
        raise WrongState(f"an agent has just started on {task.id}")
    if task.lacks_merge:
        raise WrongState(f"the merge of {task.id} is in no workspace")
    reopened = [task.id, *_final_if_run(state)] if task.phase == "done" else []
    lacking = {each.id: each.steering.goes_without for each in state.tasks.values()}
    return facts.Amended(
        request=request.letter or "",
        contract=records.ledger.contract_id,
        reopened=tuple(dict.fromkeys(reopened)),
        goes_without={name: gone for name, gone in lacking.items() if gone},
        affects_all=False,
        sent_back={task.id: request.text} if request.text else {},
        by_hand=(task.id,) if request.kind == "land" else (),
    )


def _replaced_sync(state: State) -> list[str]:
    if at_work := syncing.sync_at_work(state):
        raise WrongState(f"{at_work.id} is bringing in the base already")
    return [blocked.id] if (blocked := syncing.open_sync(state)) else []


def _droppable(state: State, added: Addition) -> str:
    task = state.tasks.get(added.of or "")
    if task is None or task.skipped or task.phase != "done":
        raise WrongState(f"{added.of} is no longer done")
    return task.id


def _declared_needs(records: PlanRecords, state: State) -> dict[str, list[str]]:
    listed = {task["id"]: task["prerequisites"] for task in records.ledger.contract["tasks"]}
    declared = {t.id: (*t.steering.goes_without, *listed[t.id]) for t in state.tasks.values()}
    return {task: [name for name in needs if name in declared] for task, needs in declared.items()}


def _skippable(layout: Layout, state: State, name: str) -> str:
    task = state.tasks.get(name)
    if task is None:
        raise WrongState(f"the plan no longer has {name}")
    intent = task.landing.intent
    moved = intent and Git(layout.repo).contains(layout.branch, intent.commit)
    if task.phase == "done" or (moved and not task.needs_developer):
        raise WrongState(f"{name} has just landed")
    if moved and state.rules.publishes and is_on_branch(layout, task):
        raise WrongState(
            f"the change of {name} is on {layout.branch} already, and [finish] would deliver it; "
            "give what the task waits for, or first remove [finish] and `swarmlead apply`"
        )
    return name


def _past(
    records: PlanRecords, state: State, skipped: set[str], needs: dict[str, list[str]]
) -> Past:
    runs = (event for event in records.ledger.iter_events() if event["type"] == "gate_run")
    return Past(
        tasks={task["id"]: task for task in records.ledger.contract["tasks"]},
        recorded={(run["task"], run["criterion"]) for run in runs},
        done={task.id for task in state.tasks.values() if task.phase == "done"},
        skipped=skipped,
        needs=needs,
    )


def _revise(
    records: PlanRecords, old: Settings, new: Settings, past: Past, request: facts.Requested
) -> None:
    ledger, live = records.ledger, records.ledger.contract
    draft = revised_contract(live, old, new, past, shared=records.layout.host is not None)
    # The markdown comes first, because the approval of a contract carries its digest.
    _rewrite_files(records.layout.folder, old, new)
    if draft != live:
        try:
            reason = _REASONS[request.kind].format(request.task)
            if request.by:
                reason += ", which the lead granted within the scope of swarm.toml"
            mechanism = "pre_authorization" if request.by else None
            ledger.amend(draft, authority="developer", reason=reason, mechanism=mechanism)
        except LedgerError:
            _rewrite_files(records.layout.folder, new, old)
            raise


def _rewrite_files(folder: Path, old: Settings, new: Settings) -> None:
    before, after = (plan_files(each) if each.tasks else {} for each in (old, new))
    for name in (name for name in before | after if before.get(name) != after.get(name)):
        path = folder / name
        ours = [text.encode() for text in (before.get(name), after.get(name)) if text]
        if path.exists() and path.read_bytes() not in ours:
            edited_by_hand = folder / "analysis_results" / f"{os.urandom(3).hex()}-{name}"
            edited_by_hand.parent.mkdir(exist_ok=True)
            path.rename(edited_by_hand)
        if name in after:
            write_file(path, after[name], mode=0o644)
        else:
            path.unlink(missing_ok=True)


def _staged(layout: Layout, request: str) -> Path:
    return layout.home / "staged" / request
