"""Decides when the plan is amended, and which work in progress an amendment affects."""

from orchestrator.core import commands, events, facts, landing_queue
from orchestrator.core.additions import Addition
from orchestrator.core.memory import Step
from orchestrator.model.mail import LEAD


def add(step: Step, addition: Addition) -> None:
    """Ask, as the lead, for a task to be added."""
    request = f"lead-{step.state.epoch}-{len(step.state.seen_ids)}"
    step.record(facts.Requested(letter=request, kind="add", by=LEAD, addition=addition))


def advance(step: Step) -> None:
    """Amend once the short jobs that read the plan are over. Lanes and checks keep running."""
    memory = step.memory
    if memory.amending:
        return
    landing_queue.close_landed(step)
    other_jobs = memory.busy - memory.following - memory.landings.keys()
    records_results = any(e.stage in ("concluding", "closing") for e in memory.landings.values())
    if not (other_jobs or records_results or memory.publishing or memory.surveying):
        memory.amending = True
        step.do(commands.Amend(next(iter(step.state.requests.values()))))


def take_effect(step: Step, event: events.PlanAmended) -> None:
    state, memory, outcome = step.state, step.memory, event.outcome
    memory.amending, memory.askable, memory.survey_due = False, event.askable, True
    # The shell has stopped following the child plans, and each is taken up again.
    memory.busy -= memory.following
    memory.following.clear()
    for name in outcome.skipped if isinstance(outcome, facts.Amended) else ():
        if name in state.tasks and (handoff := state.tasks[name].handoff):
            step.do(commands.Retire(handoff.author))
    for name in list(memory.landings):
        task = state.tasks.get(name)
        is_affected = isinstance(outcome, facts.Amended) and outcome.affects(name)
        if task is None or is_affected or task.phase != "landing" or state.open_needs(task):
            landing_queue.cancel(step, name)
