"""Decides what to do when someone else has changed the plan's branch."""

from collections.abc import Collection, Iterable

from orchestrator.core import commands, events, facts
from orchestrator.core.memory import Step
from orchestrator.core.state import State
from orchestrator.core.tasks import Task

_MOST_NAMED = 20
_RETRY_SECONDS = 5


def survey_for(state: State) -> commands.Survey:
    """Return the survey to run. It omits merges and the final task's repairs."""
    landed = (task for task in state.tasks.values() if task.landing.landed)
    tasks = (task for task in landed if not (task.rule.checks_all or _is_merge(task)))
    works = (
        commands.Work(t.id, t.landing.landed, tuple(t.landing.intended), t.landing.found_in)
        for t in tasks
    )
    return commands.Survey(tuple(works), state.checked, state.frontier.all_closed)


def _is_merge(task: Task) -> bool:
    """A rebase drops merges, and the final task's gates judge what is left."""
    return bool(task.rule.addition and task.rule.addition.parents)


def news(state: State, seen: events.Surveyed, busy: Collection[str] = ()) -> list[facts.Fact]:
    """Return the facts to record about a survey. There are none if the branch was deleted."""
    if seen.head is None:
        return []

    def idle(works: Iterable[commands.Work]) -> list[Task]:
        """Return the idle tasks. Others may have just landed, so a later survey judges them."""
        pairs = ((state.tasks[work.task], work) for work in works)
        tasks = (task for task, work in pairs if task.landing.landed == work.landed)
        return [task for task in tasks if not task.lane and task.id not in busy]

    lost = [task for task in idle(seen.missing) if not task.lost]
    found = idle(seen.rewritten) + idle(w for w in seen.present if state.tasks[w.task].lost)
    due = _to_recheck(state, lost, found)
    known = state.moved.unchecked if state.moved else ()
    unchecked = seen.unchecked
    if not unchecked and not _is_checked(state, seen.head):
        # Commits were only removed, but the gates have not all run on what is left.
        unchecked = (seen.head,) if due or seen.head in known else ()
    recheck = due if unchecked or lost or found else []
    moved = facts.Moved(
        head=seen.head,
        lost=tuple(task.id for task in lost),
        found=tuple(task.id for task in found),
        unchecked=unchecked[:_MOST_NAMED],
        more=len(unchecked[_MOST_NAMED:]),
        recheck=tuple(task.id for task in recheck),
    )
    changed = lost or found or recheck or moved.unchecked != known
    # A lead may have died after it recorded the loss and before it asked the developer.
    unasked = [t for t in state.frontier.begun if t.lost and not t.escalation and t not in found]
    return [*[moved] * bool(changed), *(_ask_about(state, task) for task in (*unasked, *lost))]


def look(step: Step) -> None:
    memory = step.memory
    if memory.survey_due and not memory.surveying and step.is_due(memory.survey_at):
        memory.survey_due, memory.surveying = False, True
        step.do(survey_for(step.state))


def take_survey(step: Step, seen: events.Surveyed) -> None:
    step.memory.surveying, step.memory.survey_at, step.memory.head = False, 0, seen.head
    for fact in news(step.state, seen, step.memory.busy):
        step.record(fact)


def try_again(step: Step) -> None:
    memory = step.memory
    memory.surveying, memory.survey_due, memory.survey_at = False, True, step.now + _RETRY_SECONDS


def is_known(step: Step) -> bool:
    """Return whether the branch was surveyed after everything that may have changed it."""
    return not (step.memory.survey_due or step.memory.surveying)


def is_awaited(step: Step) -> bool:
    """Return whether to wait for a survey. One that has failed delays only the plan's end."""
    return not is_known(step) and not step.memory.survey_at


def _to_recheck(state: State, lost: list[Task], found: list[Task]) -> list[Task]:
    """Return the tasks whose gates must run again to check the whole branch."""
    if final := state.rules.final:
        # A failure on a branch that lacked work is no reason to start an agent.
        lacking = lost or any(task.lost for task in state.frontier.begun)
        void = state.tasks[final].phase == "pending" and lacking
        return [state.tasks[final]] if state.tasks[final].phase == "done" or void else []
    # A plan that DWP wrote has no final task, so all its gates run again, once, at its end.
    back = {task.id for task in found if task.landing.lost_while == "done"}
    if lost or not all(task.closed or task.id in back for task in state.tasks.values()):
        return []
    return [task for task in state.tasks.values() if task.landing.landed]


def _is_checked(state: State, head: str) -> bool:
    if state.rules.final and head != state.checked:
        return False
    if state.proven and head == state.proven.commit:
        return True
    # A task that was skipped while it waited for a sign-off has passed its gates there.
    skipped = (task for task in state.tasks.values() if task.skipped)
    return not state.rules.publishes and any(head in task.landing.intended for task in skipped)


def _ask_about(state: State, task: Task) -> facts.Blocked:
    commit = task.landing.landed[0][:10]
    needs = f"its work, which landed as {commit}, is no longer on {state.rules.branch}"
    return facts.Blocked(task=task.id, escalation="C5", needs=needs)
