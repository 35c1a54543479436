"""The report's sections, with what needs the developer first."""

from collections import Counter
from collections.abc import Iterator

from orchestrator.core import facts
from orchestrator.views.report.document import Line, ReportSection, clock, counted, duration, zone
from orchestrator.views.report.sections import checks, cost, doubts, handoffs, people, tasks
from orchestrator.views.report.sources import Sources

NEEDS, TASKS = "Needs you", "Tasks and their gates"


def sections(sources: Sources) -> list[ReportSection]:
    every = (
        ReportSection(NEEDS, tuple(people.open_needs(sources))),
        ReportSection("Not verified", tuple(doubts.doubts(sources))),
        ReportSection("Altered checks", tuple(checks.altered(sources))),
        ReportSection("The repository's tests", tuple(checks.unreliable(sources))),
        ReportSection("Cost", tuple(cost.cost(sources))),
        ReportSection(TASKS, tuple(tasks.tasks(sources))),
        ReportSection("Children", tuple(tasks.children(sources))),
        ReportSection("Numbers", tuple(tasks.numbers(sources))),
        ReportSection("Decisions", tuple(people.decisions(sources))),
        ReportSection("Escalations and answers", tuple(people.escalations(sources))),
        ReportSection("Changes to the plan", tuple(people.changes(sources))),
        ReportSection("Handoffs and successions", tuple(handoffs.handoffs(sources))),
        ReportSection("Messages", tuple(people.messages(sources)), page_only=True),
    )
    return [section for section in every if section.items]


def summary(sources: Sources) -> Iterator[Line]:
    """Yield the summary. It is fixed once the tasks are closed, to match the pull request."""
    state = sources.state
    phases = Counter(task.phase for task in state.tasks.values())
    yield (
        f"{phases['done']} of {len(state.tasks)} tasks are done on ",
        sources.code(sources.layout.branch),
        f", as of {state.proven.commit[:12]}." if state.proven else ".",
        f" {phases['skipped']} skipped." if phases["skipped"] else "",
    )
    if not state.frontier.all_closed:
        yield _standing(sources)
    if work := [fact.at for fact in sources.all(facts.TaskFact)]:
        first, last = sources.history[0].at, max(work)
        attempts = sum(task.attempts for task in state.tasks.values())
        handed = sum(end.next == "handoff" for end in sources.all(facts.End))
        epochs = sum(1 for _ in sources.all(facts.Lead))
        yield (
            f"{counted(attempts, 'attempt')}, {counted(handed, 'handoff')} and "
            f"{counted(epochs, 'epoch')} in {duration(last - first)}, "
            f"from {clock(first)} to {clock(last)} {zone(last)}.",
        )


def _standing(sources: Sources) -> Line:
    parked = sources.state.parked
    resume: Line = () if sources.led else (" ", sources.code("swarmlead run"), " resumes it.")
    released = sources.state.released
    if parked and (sources.led or (released and released.why == "parked")):
        until = f" until {clock(parked.until)}" if parked.until else ""
        return (f"The plan is parked{until}: ", sources.prose(parked.reason), ".", *resume)
    return ("The plan is still running.",) if sources.led else ("The plan is stopped.", *resume)
