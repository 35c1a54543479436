"""Each task with its gates, as the ledger has them, and what went wrong on its way."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ledger.encoding import Json
from orchestrator.core import facts
from orchestrator.core.tasks import Task
from orchestrator.plan.other_writers import IDENTITY
from orchestrator.views.report.document import Item, Line, TaskOutcome, clock, counted, item
from orchestrator.views.report.sources import Sources


class GateRuns:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._runs: dict[tuple[str, str], list[Json]] = defaultdict(list)
        self._controls: dict[str, str] = {}
        for event in sources.events:
            if event["type"] == "gate_run":
                self._runs[event["task"], event["criterion"]].append(event)
            elif event["type"] == "control_pair":
                self._controls[event["criterion"]] = event["verdict"]

    def of(self, task: Task) -> list[Item]:
        sources, runs, controls = self._sources, self._runs, self._controls
        gates = (
            _gate(sources, task, intent["check"], runs[task.id, name], controls.get(name))
            for intent in sources.declared[task.id].get("gate_intent", ())
            for name in [intent["criterion"]]
        )
        # `T-final` has a command once for each task that names it.
        return list(dict.fromkeys(gates))


def tasks(sources: Sources) -> Iterator[Item]:
    gates = GateRuns(sources)
    incidents: dict[str, list[Item]] = defaultdict(list)
    for fact in sources.all(facts.TaskFact):
        if line := incident(sources, fact):
            incidents[fact.task].append(item(f"{clock(fact.at)}: ", *line))
    for task in sources.state.tasks.values():
        proof = task.landing.evidence.proof.shown(5) if task.landing.evidence else ""
        proofs = [item("These fail without it: ", sources.prose(proof))] if proof else []
        yield item(
            f"{task.id} ",
            sources.prose(sources.declared[task.id]["title"]),
            ": ",
            *standing(sources, task),
            details=[*gates.of(task), *proofs, *incidents[task.id]],
        )


def standing(sources: Sources, task: Task) -> Line:
    return (
        _outcome(sources, task),
        f"; attempts: {task.attempts}",
        f"; evidence: {task.landing.closed_by}"
        if task.landing.closed_by and not task.skipped
        else "",
        f"; review: {task.review.verdict.state}" if task.review.verdict else "",
    )


def children(sources: Sources) -> Iterator[Item]:
    for task in sources.state.tasks.values():
        if pin := task.child.pin:
            yield item(f"{task.id}: ", sources.code(pin.version), f", commit {pin.commit[:12]}")


def numbers(sources: Sources) -> Iterator[Item]:
    last = {(fact.task, fact.name): fact for fact in sources.all(facts.Measured)}
    for each in last.values():
        change = f" went from {each.before:.10g} to {each.after:.10g}."
        yield item(f"{each.task}: ", sources.prose(each.name), change)


def _outcome(sources: Sources, task: Task) -> TaskOutcome:
    if task.skipped:
        return TaskOutcome("dropped" if task.dropped_by else "skipped", "neutral")
    if task.phase == "done":
        return TaskOutcome("done", "good")
    if task.needs_developer:
        return TaskOutcome("not done, blocked", "bad")
    if not sources.led:
        return TaskOutcome("not done", "bad")
    waits = sources.state.open_needs(task) and not task.lane
    return TaskOutcome(f"not done, {'pending' if waits else task.phase}", "neutral")


def _gate(
    sources: Sources, task: Task, check: str, runs: Sequence[Json], control: str | None
) -> Item:
    # Runs of a command that an amendment replaced say nothing about this one.
    runs = [run for run in runs if run["command"] == check or run["trust"] != "observed"]
    head: Line = (sources.code(check), ": ")
    if not runs:
        return item(*head, TaskOutcome("no run on record", "neutral"))
    last = runs[-1]
    result: Line
    if last["exit_code"]:
        result = (TaskOutcome(f"failed with {last['exit_code']}", "bad"),)
    elif last["trust"] != "observed":
        result = (TaskOutcome("vouched for, and not run", "neutral"),)
    elif task.phase == "done":
        result = (TaskOutcome("passed", "good"),)
    else:
        result = (TaskOutcome("passed earlier", "neutral"),)
    if (who := last["actor"]["identity"]) != IDENTITY:
        result += (", as recorded by ", sources.code(who))
    if failures := sum(run["exit_code"] != 0 for run in runs[:-1]):
        result += (f", after {counted(failures, 'failure')}",)
    if control:
        result += (f"; its control is {control.removeprefix('control_').replace('_', '-')}",)
    return item(*head, *result)


def incident(sources: Sources, fact: facts.TaskFact) -> Line | None:
    match fact:
        case facts.End(next="retry", reason=None):
            detail: Line = (": ", sources.prose(fact.detail)) if fact.detail.strip() else ()
            return (f"a lane of attempt {fact.attempt} ended ({fact.ending})", *detail)
        case facts.Rejected():
            return ("it did not land: ", sources.prose(fact.reason), *_log(sources, fact.log))
        case facts.Waived():
            return ("you accepted its work",)
        case facts.Setback():
            return ("swarmlead had a setback: ", sources.prose(fact.reason))
        case facts.Reviewed(by=str(reviewer)):
            findings: Line = (": ", sources.prose(fact.findings)) if fact.findings else ()
            verdict = ("its review by ", sources.code(reviewer), f" was {fact.state}")
            return (*verdict, *findings, *_log(sources, fact.log))
        case facts.Landed():
            return (f"it landed as {fact.commit[:12]}",)
    return None


def _log(sources: Sources, path: str | None) -> Line:
    return ("; log: ", sources.code(path)) if path else ()
