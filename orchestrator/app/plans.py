"""Opens the plan that a command means, finds its tasks, and waits for its records to change."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from orchestrator.app.caller import lane_address, refuse_in_lane
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.errors import BadInput, CommandError, WrongState
from orchestrator.lead.roster import able_waiters
from orchestrator.plan.finding import find_plan
from orchestrator.plan.layout import repository_root, task_id
from orchestrator.plan.opening import existing_plan
from orchestrator.plan.records import PlanRecords
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.validation import nearest, read_settings
from orchestrator.store.choice import database
from orchestrator.system.clock import AwakeClock
from orchestrator.system.wakeup import Wakeup, journal_wakeups
from orchestrator.text import warn

_POLL = 0.1
# This process syncs these shared plans until it exits.
_IN_TOUCH: set[Path] = set()


def open_records(plan: Path | None, *, only_to_read: bool = False) -> PlanRecords:
    records = PlanRecords(find_plan(plan, only_to_read=only_to_read))
    is_alone = records.layout.host and not lane_address() and not has_member(records)
    if is_alone and records.layout.home not in _IN_TOUCH:
        try:
            database()
            from orchestrator.cluster.joining import keep_in_touch

            keep_in_touch(records)
            _IN_TOUCH.add(records.layout.home)
        except CommandError as error:
            if not only_to_read:
                raise
            warn(f"this host's records may be out of date: {error}")
    return records


def open_as_developer(plan: Path | None, command: str) -> PlanRecords:
    """Open the plan for a command that a lane may not run."""
    refuse_in_lane(command)
    return open_records(plan)


def require_own_records(records: PlanRecords, command: str) -> None:
    """Refuse on a host that did not lead last: it has only a copy, which would be overwritten."""
    if (status := records.lead_status()).elsewhere and status.lead:
        raise WrongState(
            f"run `{command}` on {status.lead.host}, which led this plan last; or lead it here "
            f"first, with `swarmlead {'run' if status.released else 'lead takeover'}`"
        )


def task_named(state: State, spelling: str) -> Task:
    if task := state.tasks.get(task_id(spelling)):
        return task
    guess = nearest(task_id(spelling), state.tasks)
    raise BadInput(f"the plan has no task {spelling!r}; did you mean {guess[2:]!r}?")


def task_ids() -> list[str]:
    """Return the ids that `swarm.toml` declares, or none if it cannot be read."""
    with suppress(BadInput):
        settings = read_settings((repo := repository_root()) / SETTINGS_NAME)
        if settings.plan:
            return [task["id"] for task in existing_plan(repo, settings.plan).contract["tasks"]]
        return [task.id for task in settings.tasks]
    return []


def wait_until(records: PlanRecords, condition: Callable[[], object], seconds: float) -> bool:
    """Wait until `condition` holds. Return False if the time runs out first."""
    clock = AwakeClock(_POLL)
    with Wakeup(journal_wakeups(records.layout.mail)) as wakeup:
        while not condition():
            if clock.now() > seconds:
                return False
            wakeup.wait(_POLL)
    return True


def has_member(records: PlanRecords) -> bool:
    """Whether a process of the succession runs on this machine."""
    status = records.lead_status()
    return (status.occupied and not status.elsewhere) or bool(able_waiters(records.layout))
