"""The rules that `audit` cannot check, because only the simulated world knows the truth."""

from orchestrator.core import facts
from orchestrator.model.attempts import ACCOUNT_PROBLEMS
from orchestrator.settings.model import FINAL_TASK
from tests.simulation.machine import NO_CHECKPOINT

_NO_SANDBOX = "the sandbox cannot start"
# A lead that nothing disturbs saves its records within this many seconds.
_LONGEST_UNSAVED = 2000


def violations(world):
    """Judge a history that has finished."""
    return {"base": _base(world), "blame": _blame(world), "records": _records(world)}


def _of(world, kind):
    return [fact for fact in world.journal if isinstance(fact, kind)]


def _has_warned(world, words):
    return any(words in fact.text for fact in _of(world, facts.Warned))


def _base(world):
    is_excused = world.base_is_unknown and _has_warned(world, "base could not be brought in")
    due = [tip for each in world.rules.additions for tip in each.parents]
    for tip in due if is_excused else [*due, world.base_at_last_landing]:
        if not world.commits[tip] <= world.commits[world.head]:
            yield f"the finished branch lacks {tip}"
    last = _of(world, facts.Landed)[-1]
    if (last.task, last.commit) != (FINAL_TASK, world.head):
        yield "the last checks did not run on the finished branch"


def _blame(world):
    lanes = {}
    for fact in world.journal:
        match fact:
            case facts.Launch():
                lanes[fact.task] = fact.address
                if not world.steps_needed[fact.task]:
                    yield f"{fact.task} got an agent, with nothing to mend"
            case facts.End() if lanes[fact.task] in world.without_sandbox:
                if fact.charged or fact.ending in ACCOUNT_PROBLEMS:
                    yield f"{lanes[fact.task]} was charged, and had no sandbox"
            case facts.Rejected() if _NO_SANDBOX in fact.reason or NO_CHECKPOINT in fact.reason:
                yield f"{fact.task} was rejected: {fact.reason}"
            case facts.Reviewed() if _NO_SANDBOX in fact.findings:
                yield f"a review of {fact.task} was counted as failed: {fact.findings}"


def _records(world):
    unsaved = world.journal[world.saved_facts :]
    is_lacking = any(isinstance(fact, facts.Landed) for fact in unsaved)
    if is_lacking and not _has_warned(world, "records could not be saved"):
        yield "the last checkpoint lacks a landing, and nobody was told"


def overdue_records(world, calm_since):
    """Judge a plan whose lead is at work."""
    if world.status.released is None and (unsaved := world.journal[world.saved_facts :][:1]):
        since = max(unsaved[0].at, world.status.lead.at, calm_since)
        if world.now - since > _LONGEST_UNSAVED:
            yield f"no checkpoint has {unsaved[0]!r}"
