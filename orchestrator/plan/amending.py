"""Carries out `apply`, `skip`, and the `retry` of a skipped task.

Each step can be repeated, and the fact comes last, so a successor finishes what a crash cut short.
"""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from ledger import LedgerBusy, LedgerError
from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.errors import WrongState
from orchestrator.plan import edits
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
    *("copied", "shared", "keep", "gate_timeout", "review", "sandbox"),
)
_REASONS = {
    "apply": "swarm.toml was edited and applied",
    "skip": "{} was skipped",
    "restore": "{} is no longer skipped",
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


def _amend(records: PlanRecords, request: facts.Requested, staged: Path) -> facts.Amended:
    layout, snapshot = records.layout, StoredSettings.load(records.layout)
    state = records.state(snapshot)
    write_json(staged / "old.json", snapshot.settings.model_dump(by_alias=True), replace=False)
    old = new = Settings.model_validate(read_json(staged / "old.json"))
    were_skipped = {task.id for task in state.tasks.values() if task.skipped}
    skipped = were_skipped - {FINAL_TASK} if old.tasks else set(were_skipped)
    if request.kind == "apply":
        if (document := read_json(staged / "edited.json")) is None:
            raise WrongState("the edits were lost before they took effect; apply them again")
        edited = Settings.model_validate(document)
        new = edits.as_applied(old, edited, state)
        skipped.update(edits.given_up(old, edited, state))
    elif request.kind == "skip":
        skipped.add(_skippable(layout, state, request.task or ""))
    else:
        skipped.discard(request.task or "")
    if new.tasks and all(task.id in skipped for task in new.tasks):
        skipped.add(FINAL_TASK)
    # They are saved, because the revised contract no longer has them all.
    write_json(staged / "needs.json", _declared_needs(state), replace=False)
    needs = {task.id: task.needs for task in new.tasks} or read_json(staged / "needs.json")
    _revise(records, old, new, _past(records, state, skipped, needs), request)
    if request.kind == "apply":
        replace(snapshot, settings=new).save(layout)

    changed = {
        task.id: "\n".join(edits.changes(old.task(task.id), task))
        for task in new.tasks
        if state.has_history(task.id)
    }
    reworded = [name for name in changed if task_text(old.task(name)) != task_text(new.task(name))]
    done = [task.id for task in state.tasks.values() if task.phase == "done"]
    reopened = [name for name in done if new.tasks and records.ledger.status(name) != "completed"]
    closed = {*done, *skipped} - set(reopened)
    final = state.tasks.get(FINAL_TASK)
    # What it has found so far, passed or failed, is about a branch or gates that will change.
    has_run = final and (final.phase in ("done", "pending") or final.escalation)
    if has_run and FINAL_TASK not in reopened and any(t.id not in closed for t in new.tasks):
        reopened.append(FINAL_TASK)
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
    )


def _declared_needs(state: State) -> dict[str, list[str]]:
    declared = {t.id: (*t.steering.goes_without, *t.rule.needs) for t in state.tasks.values()}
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
    runs = (event for event in records.ledger.events() if event["type"] == "gate_run")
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
            ledger.amend(draft, authority="developer", reason=reason)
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
