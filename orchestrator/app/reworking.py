"""The commands that take up work again once it is done: reopen, drop, land and sync."""

import math
import os
from pathlib import Path

from orchestrator.app.caller import fit_to_send
from orchestrator.app.membership import run_member
from orchestrator.app.orders import QUEUED, amend, noticed_state, restore_branch
from orchestrator.app.plans import open_as_developer, require_own_records, task_named, wait_until
from orchestrator.app.starting import own_account, ready_plan
from orchestrator.app.steering import resume
from orchestrator.app.visiting import own_workspaces, require_work_here
from orchestrator.core import facts, syncing
from orchestrator.core.additions import Addition
from orchestrator.core.reasons import why_waiting
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.errors import NotAllowed, WrongState
from orchestrator.lead.roster import MemberOptions, is_led
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.plan.survey import own_commits
from orchestrator.system.git import Git
from orchestrator.text import listed, one_line, say
from orchestrator.views.watch.display import Display
from orchestrator.views.watch.standing import needs_of_developer
from orchestrator.workspace.base_branch import BaseBranch

_NOT_YET = 3
_REVERTING = """\
The developer has dropped {task} from the plan.

Its change is reverted in your worktree, and that has caused a conflict or broken a check. Mend it
so that the other tasks' work holds without it, and do not bring it back. If that cannot be done,
report `blocked C3`."""


def reopen(plan: Path | None, task: str, text: str) -> str:
    records = open_as_developer(plan, "reopen")
    known, words = _landed_task(noticed_state(records), task), fit_to_send(text)
    if known.rule.laneless or known.rule.merges:
        raise NotAllowed(f"{known.id} had no lane's work to do; add a task for what you want")
    if amend(records, "reopen", _new_id(), known.id, text=words) is None:
        return f"{known.id}: {QUEUED}"
    if is_led(records):
        return f"{known.id}: sent back"
    if resume(records):
        return f"{known.id}: sent back; the plan goes on in the background, see `swarmlead status`"
    return f"{known.id}: sent back; `swarmlead run` goes on"


def drop(plan: Path | None, task: str) -> int:
    records = _open_to_land(plan, "drop")
    state, git = noticed_state(records), Git(records.layout.repo)
    known = _landed_task(state, task)
    if known.rule.addition and known.rule.addition.parents:
        raise NotAllowed(f"{known.id} has only brought in the base, and git cannot take that back")
    title = next(t["title"] for t in records.ledger.contract["tasks"] if t["id"] == known.id)
    commits = reversed(own_commits(git, known))
    pairs = tuple((commit, git("rev-parse", f"{commit}^")) for commit in commits)
    if not pairs:
        raise WrongState(f"{known.id} has changed nothing, so there is nothing to revert")
    revert = Addition(
        id=f"T-drop-{known.id[2:40].rstrip('-')}",
        origin="drop",
        title=f'Revert "{one_line(title, 60)}"',
        brief=_REVERTING.format(task=known.id),
        of=known.id,
        merges=pairs,
    )
    dependents = _dependents(state, known)
    amended = amend(records, "add", _new_id(), addition=revert.model_dump())
    if landed := [each.id for each in dependents if each.phase == "done"]:
        say(f"{listed(landed)} depended on it. That work stays, and must pass without it")
    if others := [each.id for each in dependents if not each.closed]:
        say(f"{listed(others)} depended on it, and will go on without it")
    if not dependents:
        say("no task depended on it")
    return _see_through(records, _added(amended))


def land(plan: Path | None, task: str) -> int:
    records = _open_to_land(plan, "land")
    known = task_named(noticed_state(records), task)
    if known.skipped:
        raise WrongState(f"{known.id} is skipped; `swarmlead retry {known.id[2:]}` brings it back")
    if known.lane:
        raise WrongState(f"an agent is at work on {known.id}; wait for it, or `swarmlead stop`")
    require_work_here(records, known)
    workspaces = own_workspaces(records)
    has_workspace = workspaces.lane(known.id).exists
    if not (has_workspace and workspaces.has_work(known.id)):
        raise WrongState(f"{known.id} has no work to land; `swarmlead open {known.id[2:]}` to edit")
    return _see_through(records, known.id if amend(records, "land", _new_id(), known.id) else None)


def sync(plan: Path | None) -> int:
    records = _open_to_land(plan, "sync")
    restore_branch(records)
    layout, state = records.layout, noticed_state(records)
    if under_way := syncing.sync_at_work(state):
        return _see_through(records, under_way.id)
    if layout.base_name is None:
        say(f"the plan's base is no branch, so it stays at {layout.base[:10]}")
        return 0
    workspaces = own_workspaces(records)
    base = BaseBranch(layout, workspaces.git, StoredSettings.load(layout).settings)
    head = workspaces.head()
    merge = base.sync_for(head, syncing.look_for(state))
    if merge is None:
        say(f"{layout.branch} has all of {layout.base_name}")
        return 0
    if (same := syncing.task_for(state, merge)) and not same.skipped:
        return _tell_outcome(records, same.id)
    ancestor, tip = merge.merges[0]
    has_all = not merge.withdrawn and (ancestor == head or workspaces.git.contains(tip, head))
    if state.frontier.all_closed and merge.is_of_base and has_all:
        say(f"{layout.base_name} has all of the plan's work; new tasks will start from it")
        return 0
    if not state.rules.may_add_tasks:
        raise WrongState(
            f"DWP wrote this plan, so swarmlead adds no task to it; merge {layout.base_name} into "
            f"{layout.branch} yourself, and `swarmlead run` checks the result"
        )
    amended = amend(records, "add", _new_id(), addition=merge.model_dump())
    return _see_through(records, _added(amended))


def _open_to_land(plan: Path | None, command: str) -> PlanRecords:
    """Open the plan, and raise before anything is changed if no lead could start."""
    records = open_as_developer(plan, command)
    require_own_records(records, command)
    return records if is_led(records) else ready_plan(records.layout.folder)[0]


def _see_through(records: PlanRecords, name: str | None) -> int:
    """Wait until the task has landed, or needs an agent or the developer. Return the exit code."""
    if name is None:
        say(QUEUED)
        return _NOT_YET
    display, state, told = Display(), *records.state_and_length()

    def is_decided() -> bool:
        nonlocal told
        news = records.history(told)
        told += len(news)
        display.show(news)
        for fact in news:
            state.apply(fact)
        task = state.tasks[name]
        is_refused = task.phase != "landing" and not task.landing.by_hand
        return bool(is_refused or task.needs_developer or state.open_needs(task))

    if is_led(records):
        wait_until(records, lambda: is_decided() or not is_led(records), math.inf)
    else:
        account = own_account(StoredSettings.load(records.layout).settings)
        options = MemberOptions("claim", account=account, no_wait=True, without_agents=True)
        run_member(records, options, display)
    return _tell_outcome(records, name)


def _tell_outcome(records: PlanRecords, name: str) -> int:
    state = records.state()
    task, goes_on = state.tasks[name], "" if is_led(records) else "; `swarmlead run` goes on"
    for need in needs_of_developer(state):
        say(need)
    if task.phase == "done":
        say(f"{name} has landed on {records.layout.branch}{'' if state.done else goes_on}")
        return 0
    if task.phase != "landing" and not task.needs_developer:
        say(f"{name} goes to an agent{goes_on}")
    elif not task.needs_developer:
        say(f"{name} has yet to land: {why_waiting(state, task, math.inf) or 'it waits'}{goes_on}")
    return _NOT_YET


def _landed_task(state: State, spelling: str) -> Task:
    task = task_named(state, spelling)
    if task.rule.checks_all:
        raise NotAllowed(f"{task.id} only proves the branch; name the task whose work is wrong")
    if task.phase != "done":
        ways = "`retry` brings it back" if task.skipped else "use `answer` or `skip`"
        raise WrongState(f"{task.id} is not done; {ways}")
    return task


def _dependents(state: State, task: Task) -> list[Task]:
    found, others = {task.id}, [each for each in state.tasks.values() if not each.rule.checks_all]
    while more := {each.id for each in others if not found.isdisjoint(each.rule.needs)} - found:
        found |= more
    return [each for each in others if each.id in found and each is not task and not each.skipped]


def _added(amended: facts.Amended | None) -> str | None:
    return amended.added.id if amended and amended.added else None


def _new_id() -> str:
    return os.urandom(8).hex()
