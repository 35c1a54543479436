"""The branch is the truth: what follows when it is not as the landings left it."""

from collections.abc import Collection

from orchestrator.core import commands, events, facts
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.core.turn import Turn

_MOST_NAMED = 20
_RETRY_SECONDS = 5


def question(state: State) -> commands.Survey:
    """The repairs of the final task are not looked for: only its gates say if they are needed."""
    tasks = (
        task for task in state.tasks.values() if task.landing.landed and not task.rule.checks_all
    )
    works = (
        commands.Work(t.id, t.landing.landed, tuple(t.landing.intended), t.landing.found_in)
        for t in tasks
    )
    return commands.Survey(tuple(works), state.checked, state.frontier.all_closed)


def news(state: State, seen: events.Surveyed, busy: Collection[str] = ()) -> list[facts.Fact]:
    """What the records lack of a survey. A deleted branch changes nothing in them."""
    if seen.head is None:
        return []

    def at_rest(works: tuple[commands.Work, ...]) -> list[Task]:
        """Any other may have landed since the survey began, and the next will tell."""
        pairs = ((state.tasks[work.task], work) for work in works)
        return [
            t for t, w in pairs if t.landing.landed == w.landed and not t.lane and t.id not in busy
        ]

    lost = [task for task in at_rest(seen.missing) if not task.lost]
    found = at_rest(seen.rewritten) + [task for task in at_rest(seen.present) if task.lost]
    due = _checkers(state, lost, found)
    known = state.moved.unchecked if state.moved else ()
    unchecked = seen.unchecked
    if not unchecked and not _is_checked(state, seen.head):
        # Commits were only taken away. The gates have still not all run on what is left.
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
    # A lead may have died between the two facts.
    untold = [t for t in state.frontier.begun if t.lost and not t.escalation and t not in found]
    return [*[moved] * bool(changed), *(_ask_about(state, task) for task in (*untold, *lost))]


def look(turn: Turn) -> None:
    memory = turn.memory
    if memory.survey_due and not memory.surveying and turn.is_due(memory.survey_at):
        memory.survey_due, memory.surveying = False, True
        turn.do(question(turn.state))


def take_survey(turn: Turn, seen: events.Surveyed) -> None:
    turn.memory.surveying, turn.memory.survey_at, turn.memory.head = False, 0, seen.head
    for fact in news(turn.state, seen, turn.memory.busy):
        turn.record(fact)


def try_again(turn: Turn) -> None:
    memory = turn.memory
    memory.surveying, memory.survey_due, memory.survey_at = False, True, turn.now + _RETRY_SECONDS


def is_known(turn: Turn) -> bool:
    """The branch was surveyed after everything that may have changed it."""
    return not (turn.memory.survey_due or turn.memory.surveying)


def is_awaited(turn: Turn) -> bool:
    """The answer is about to come. Surveys that fail hold up only the end of the plan."""
    return not is_known(turn) and not turn.memory.survey_at


def _checkers(state: State, lost: list[Task], found: list[Task]) -> list[Task]:
    """The tasks whose gates vouch for the whole branch, if they have all run."""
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
    # One that was skipped while it waited for a sign-off has passed its gates there.
    skipped = (task for task in state.tasks.values() if task.skipped)
    return not state.rules.publishes and any(head in task.landing.intended for task in skipped)


def _ask_about(state: State, task: Task) -> facts.Blocked:
    commit = task.landing.landed[0][:10]
    needs = f"its work, which landed as {commit}, is no longer on {state.rules.branch}"
    return facts.Blocked(task=task.id, escalation="C5", needs=needs)
