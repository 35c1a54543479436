"""Explains why a task is not moving."""

from collections.abc import Sequence

from capacity import Account, Verdict
from orchestrator.core import pool
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.text import one_line, utc

FREE_LANE = "waits for a free lane"


def why_waiting(state: State, task: Task, now: float) -> str | None:
    if task.escalation:
        return f"{task.escalation.escalation}: {one_line(task.escalation.needs, 600)}"
    if task.skipped:
        return f"the developer {'dropped' if task.dropped_by else 'skipped'} it"
    if task.lane and task.review.proposal:
        return f"{task.lane.account} reviews it"
    if task.phase in ("running", "done"):
        return task.lane.pane.undelivered if task.lane and task.lane.pane else None
    if needs := state.open_needs(task):
        more = f" and {len(needs) - 3} more" if len(needs) > 3 else ""
        return f"needs {', '.join(needs[:3])}{more}"
    if task.waiting:
        return task.waiting.reason
    if task.retries.not_before > now:
        trouble = one_line(task.retries.trouble or "", 300)
        return f"next try at {utc(task.retries.not_before)}; {trouble}"
    if task.awaits_child:
        return f"its child plan {'is at work' if task.child.started else 'has yet to start'}"
    if not task.review.proposal and (rival := state.rival(task)):
        return f"waits for the lock {one_line(rival[1])}, which {rival[0].id} has"
    if task.phase == "landing":
        return None
    room_at = pool.soonest_room(state, task, now)
    if room_at is None or room_at > now:
        accounts = pool.accounts_for(state, task)
        causes = ", ".join(f"{each} {_why_full(state, task, each, now)}" for each in accounts[:5])
        until = f" until {utc(room_at)}" if room_at else ""
        return f"no account has room{until}: {causes or 'none is declared for it'}"
    if task.review.proposal:
        return "waits for a free lane to review it"
    if held_back := why_held_back(state, task, state.at_work()):
        return held_back
    if not state.delegable(task) and any(not lane.launch.delegated for _, lane in state.lanes()):
        return "waits for the executor lane, as it may not run beside the task there"
    return FREE_LANE


def why_held_back(state: State, task: Task, at_work: Sequence[Task]) -> str | None:
    """Return why the tasks that are at work leave this one no room for a lane."""
    if task.review.proposal or not at_work:
        return None
    if task.rule.works_alone:
        return "has no `touches`, so it waits until no other task is at work"
    if alone := next((each for each in at_work if each.rule.works_alone), None):
        return f"waits for {alone.id}, which has no `touches` and works alone"
    # Each task holds a workspace until it has landed.
    if not task.attempts and len(at_work) >= state.rules.max_lanes + state.rules.max_gates:
        return "waits until the landings have caught up"
    return None


def with_denials(task: Task, needs: str) -> str:
    """Return `needs` with what the last agent was denied, which may be the whole cause."""
    if not (task.past.denied and task.past.accounts):
        return needs
    denied = one_line(", ".join(task.past.denied), 400)
    table = f"[agents.{account_named(task.past.accounts[-1]).agent}]"
    # The denials come first, because a long text is cut at its end.
    return (
        f"its agent was denied {denied} (`allow` or `network` under {table} in swarm.toml grants "
        f"more, with `swarmlead apply`); {needs}"
    )


def _why_full(state: State, task: Task, account: Account, now: float) -> str:
    if account in state.barred:
        return f"has a {state.barred[account].ending} problem"
    if account in task.retries.without_model:
        return "cannot use its model"
    assessment = pool.room(state, account, now)
    if assessment.verdict is not Verdict.CRITICAL:
        return "has the vendor whose limit this task met"
    if pool.standing(state, account, now).verdict is not Verdict.CRITICAL:
        return "has too little left for another lane"
    return "is capped" if assessment.resets_at is None else "is spent"
