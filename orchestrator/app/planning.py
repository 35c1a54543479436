"""Turns a goal into tasks in `swarm.toml`, shows them, and runs them if the developer has asked."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from capacity.ak import Ak
from orchestrator.app import running, steering
from orchestrator.app.caller import refuse_in_lane
from orchestrator.core.state import State
from orchestrator.drafting.init import FirstSettings
from orchestrator.drafting.planner.accounts import PlannerAccounts
from orchestrator.drafting.planner.answer import Draft
from orchestrator.drafting.planner.brief import about_the_work
from orchestrator.drafting.planner.draft_check import DraftCheck, prepared
from orchestrator.drafting.planner.lane import PlannerLane
from orchestrator.drafting.planner.request import Request, read_request
from orchestrator.drafting.planner.rounds import Rounds
from orchestrator.drafting.planner.seat import Seats
from orchestrator.drafting.planner.settings_file import SettingsFile
from orchestrator.drafting.planner.summary import question_lines, task_lines
from orchestrator.drafting.preview import settings_lines
from orchestrator.drafting.readiness import caveats, herdr_problem, require_ready
from orchestrator.drafting.trial import open_trial
from orchestrator.errors import BadInput, CommandError, WrongState
from orchestrator.plan import opening
from orchestrator.plan.edits import unapplied_edits, unapplied_note
from orchestrator.plan.finding import named_plan, restore_if_gone
from orchestrator.plan.layout import Layout, repository_root, started_plan
from orchestrator.plan.logins import Logins
from orchestrator.plan.records import PlanRecords
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import Settings
from orchestrator.system.git import Git
from orchestrator.system.interrupts import interruptible
from orchestrator.text import listed, say, warn
from orchestrator.workspace.base_branch import BaseBranch


class _Footing(NamedTuple):
    """What the new tasks will build on."""

    # The planner reads `commit`. It differs from the developer's `start` once work has landed.
    commit: str
    start: str
    # This is None until the plan has started.
    state: State | None = None

    @property
    def closed(self) -> dict[str, str]:
        tasks = self.state.tasks.values() if self.state else ()
        return {task.id: task.phase for task in tasks if task.closed}


def plan(goal: str | None, source: Path | None, issue: int | None, *, run: bool) -> int:
    """Return the exit code: that of `run`, if the plan is to be run."""
    refuse_in_lane("plan")
    restore_if_gone()
    repo = Layout(folder).repo if (folder := named_plan(None)) else repository_root()
    with interruptible():
        request = read_request(repo, goal, source, issue)
        if not os.path.lexists(repo / SETTINGS_NAME):
            _init(repo)
        file = SettingsFile(repo / SETTINGS_NAME)
        footing = _ready(repo, file, run=run)
        with _planner(repo, file.settings, footing) as lane:
            draft = _drafted(lane, file, footing, request, run=run)
            settings = _write(file, draft)
    say("\n".join(task_lines(draft)))
    if settings.scope:
        say(f"A lane that asks may also be granted: {listed(settings.scope)}")
    say("\n".join(settings_lines(repo, settings, footing.closed)))
    say("\n".join(question_lines(draft)))
    # It may have been started while the planner was at work.
    has_started = started_plan(repo, settings.name, None) is not None
    if not run:
        if not _may_try_unread(settings, request):
            why = "As anyone may have written the issue" if request.issue else "With no sandbox"
            say(f"{why}, no gate was tried. Read them, then: swarmlead check --try")
        first = "swarmlead apply && " * has_started
        say(f"Read the briefs in {os.path.relpath(file.path)}, then: {first}swarmlead run")
        return 0
    if has_started:
        steering.apply(None, dry_run=False)
    return running.run(None, standby=False, detach=False, no_wait=False, as_json=False)


def _may_try_unread(settings: Settings, request: Request) -> bool:
    """Return whether gates that nobody has read may run, although the plan is not to run yet."""
    # Anyone may have written an issue, and a gate could send out the files of `copy`.
    return settings.sandbox.enabled and not (request.issue and settings.sandbox.network)


def _init(repo: Path) -> None:
    first = FirstSettings(repo, None, None, to_write=True)
    first.write()
    say(f"Wrote {os.path.relpath(first.path)}.")
    for line in (*first.summary(), *first.account_steps()):
        say(f"  {line}".replace("\n", "\n  "))


def _ready(repo: Path, file: SettingsFile, *, run: bool) -> _Footing:
    """Raise, before anything is spent, if the tasks could not be written or could not run."""
    settings, git = file.settings, Git(repo)
    if settings.plan:
        problem = f"the tasks of {SETTINGS_NAME} come from the contract of {settings.plan}"
        raise BadInput(f"{problem}; amend that, or put a `name` in place of `plan`")
    started = started_plan(repo, settings.name, None)
    if (named := named_plan(None)) and not (started and started.folder == named.resolve()):
        raise BadInput(f"{file.path} describes another plan than {named.name}; set its `name`")
    if started and started.host and settings.only_joins:
        raise WrongState("this host has only joined the plan; plan on the one that has its tasks")
    if not all(os.access(path, os.W_OK) for path in (file.path, file.path.resolve().parent)):
        raise CommandError(f"cannot write {file.path}; make it and its folder writable")
    opening.check_repository(repo, settings)
    Logins(settings, Ak()).check()
    if run and (obstacle := herdr_problem(repo, settings)):
        raise BadInput(obstacle)
    if started is None:
        footing = _Footing(base := opening.starting_point(git, settings)[0], base)
        notes = list(caveats(repo, settings))
    else:
        state = (records := PlanRecords(started)).state()
        head = git.commit_of(f"refs/heads/{started.branch}")
        if state.done and state.checked:
            head = BaseBranch(started, git.with_author(), settings).tip_with(state.checked) or head
        footing = _Footing(head or opening.starting_point(git, settings)[0], started.base, state)
        note = unapplied_note(unapplied_edits(records, state))
        notes = [note + ". --run will apply them too" * run] if note else []
    require_ready(repo, settings, footing.start)
    for note in notes:
        say(f"note: {note}")
    return footing


def _drafted(
    lane: PlannerLane, file: SettingsFile, footing: _Footing, request: Request, *, run: bool
) -> Draft:
    repo, settings, (commit, start, state) = file.path.parent, file.settings, footing
    seats = Seats(lane.logins, lane.ak, lane.address, lane.marker)
    with closing(PlannerAccounts(settings, lane.logins, lane.ak, seats, state)) as accounts:
        # The tests may take minutes, so it is said first if nobody could plan.
        accounts.current()
        with (
            open_trial(repo, settings, commit, "", start=start) as trial,
            prepared(trial, repo, settings, commit, "\n".join(request)),
        ):
            may_try = run or _may_try_unread(settings, request)
            check = DraftCheck(file, trial if may_try else None, state.tasks if state else ())
            about = about_the_work(request, settings, footing.closed, lane.check_out())
            draft = Rounds(settings, lane, accounts, check).run(about)
    if not draft.tasks:
        say("\n".join(question_lines(draft)))
        raise CommandError("the planner gave no task; answer it in the goal, and plan again")
    is_whole = request.goal and not (request.document or request.issue)
    return draft.model_copy(update={"goal": request.goal}) if is_whole else draft


@contextmanager
def _planner(repo: Path, settings: Settings, footing: _Footing) -> Iterator[PlannerLane]:
    """Unless the block ends well, what has been paid for is kept."""
    lane = PlannerLane(repo, settings, footing.commit, footing.start)
    try:
        yield lane
    except BaseException:
        lane.clear_up(keep_records=lane.has_run)
        if lane.has_run:
            warn(f"the planner's briefs and output are in {lane.logs}")
        if lane.last_draft.exists():
            warn(f"its last draft, to mend and add to {SETTINGS_NAME}, is {lane.last_draft}")
        raise
    lane.clear_up(keep_records=False)


def _write(file: SettingsFile, draft: Draft) -> Settings:
    """Add the draft to the file as it is now, which the developer may have edited."""
    is_edited = file.has_changed()
    try:
        file = SettingsFile(file.path) if is_edited else file
        settings = file.write(draft)
    except BadInput as error:
        problem = f"{SETTINGS_NAME} was edited meanwhile, and the draft does not fit it any more"
        raise WrongState(f"{problem}:\n{error}") from None
    count, kept = len(draft.tasks), len(file.settings.tasks)
    places = [f"in place of the placeholder `{name}`" for name in file.replaced]
    places += [f"after the {kept} that it had"] if kept else []
    places += ["keeping the edits that you made meanwhile"] if is_edited else []
    wrote = f"Wrote {count} task{'s' * (count > 1)} to {os.path.relpath(file.path)}"
    say(", ".join([wrote, *places]) + ".")
    return settings
