"""Opens a task's workspace for the developer: with a shell, or with its agent's conversation."""

import os
import signal
import subprocess
from pathlib import Path

from capacity.ak import Ak
from orchestrator.agents.registry import configures_an_agent
from orchestrator.app.plans import open_as_developer, task_named
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.errors import CommandError, NotAllowed, WrongState
from orchestrator.keeper.folder import LaneFolder
from orchestrator.lead.roster import is_led
from orchestrator.plan.logins import Logins
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.system.files import locked
from orchestrator.system.git import Git, without_git_location
from orchestrator.text import listed, say, warn
from orchestrator.workspace import objects
from orchestrator.workspace.pool import opened
from orchestrator.workspace.workspaces import Workspaces

Command = tuple[list[str], dict[str, str]]


def open_workspace(plan: Path | None, task: str, *, with_agent: bool) -> int:
    """Run a shell or the agent there, and return its exit code. No lane starts meanwhile."""
    records = open_as_developer(plan, "open")
    layout, workspaces = records.layout, own_workspaces(records)
    name = task_named(records.state(), task).id
    with opened(layout, name):
        _require_idle(records, name)
        # A launch that was already being prepared waits at this lock.
        with locked(layout.task_lock(name)):
            known = (state := _require_idle(records, name)).tasks[name]
            require_work_here(records, known)
            if not known.is_worked and (needs := state.open_needs(known)):
                raise WrongState(f"{name} builds on {listed(needs)}, which must land first")
            _prepare(workspaces, known)
            command = [os.environ.get("SHELL") or "/bin/sh"], dict(os.environ)
            if with_agent:
                command = _conversation(records, state, workspaces, name)
            say(f"{name} is in {layout.worktree(name)}")
            say(f"`swarmlead land {name[2:]}` checks and lands what you change there")
            code = _run(command, layout.worktree(name), layout.folder)
        workspaces.checkpoint(name)
    if (known := records.state().tasks[name]).phase == "done":
        made = known.landing.baseline.made if known.landing.baseline else ()
        if why := workspaces.remove_if_landed(name, made):
            say(f"the workspace stays, because {why}")
    return code


def own_workspaces(records: PlanRecords) -> Workspaces:
    git, settings = Git(records.layout.repo), StoredSettings.load(records.layout).settings
    return Workspaces(records.layout, git, settings.preparation, git.move_refs, warn)


def require_work_here(records: PlanRecords, task: Task) -> None:
    layout = records.layout
    if task.lacks_merge or (task.rule.merges and task.closed):
        raise WrongState(f"{task.id} is a merge, which can be edited only while its checks fail")
    agreed = Git(layout.repo).commit_of(f"refs/swarmlead/{layout.name}/agreed/{task.id}")
    if layout.host and task.work.commit not in (None, agreed):
        raise WrongState(f"this host lacks the last work on {task.id}; {task.work.host} has it")


def _require_idle(records: PlanRecords, name: str) -> State:
    state = records.state()
    if state.tasks[name].lane:
        raise WrongState(
            f"an agent is at work on {name}; `swarmlead logs -f {name[2:]}` follows it, and "
            "`swarmlead stop` pauses the plan"
        )
    if is_led(records) and state.awaits_landing(state.tasks[name]):
        raise WrongState(f"{name} is being checked; wait for that, or `swarmlead stop`")
    return state


def _prepare(workspaces: Workspaces, task: Task) -> None:
    is_behind = task.phase == "done" or (task.landing.rejection and not task.handoff)
    if conflicts := workspaces.catch_up(task.id) if is_behind else []:
        say(f"the plan's branch is merged in, with conflicts in {listed(conflicts)}")
    workspaces.ensure(task.id)
    # No sandbox confines the developer, and a prompt alone may run git.
    checkouts = [workspaces.lane(task.id).checkout]
    for checkout in checkouts:
        if checkout.own_git.is_ours:
            checkout.own_git.forget_settings()
        checkouts += [inner for inner, _ in checkout.submodules()]


def _conversation(records: PlanRecords, state: State, workspaces: Workspaces, name: str) -> Command:
    layout, settings = records.layout, StoredSettings.load(records.layout).settings
    lanes = [each for each in state.launches.values() if each.task == name and not each.review]
    if not lanes or lanes[-1].host != layout.host:
        raise WrongState(f"no agent has last worked on {name} on this machine")
    account = account_named(lanes[-1].account)
    result = LaneFolder(layout.lane_folder(lanes[-1].number, name)).result()
    kind = settings.kind(account.agent)
    arguments = result and result.conversation and kind.resume_arguments(result.conversation)
    if not arguments:
        raise WrongState(f"the conversation of {account} cannot be resumed; leave out --agent")
    lane = workspaces.lane(name)
    changes = objects.changes(workspaces.git, layout.base, work := lane.work())
    paths = [*(each.path for each in changes), *lane.files_outside(work)]
    if changed := list(filter(configures_an_agent, paths)):
        raise NotAllowed(
            f"{listed(changed)} changed during the plan, and would configure the agent outside "
            "any sandbox; leave out --agent, and read that first"
        )
    program = kind.program(settings.agent(account.agent).argv)
    return [*program, *arguments], Logins(settings, Ak()).env(account)


def _run(command: Command, folder: Path, plan: Path) -> int:
    argv, env = command
    env = without_git_location(env) | {"PWD": str(folder), "SWARMLEAD_PLAN": str(plan)}
    # Ctrl-C is for the program in the foreground.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.run(argv, cwd=folder, env=env, check=False).returncode
    except OSError as error:
        raise CommandError(f"{argv[0]} cannot start: {error.strerror}") from None
    finally:
        signal.signal(signal.SIGINT, before)
