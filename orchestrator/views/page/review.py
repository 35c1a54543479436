"""What the page says of each task: its risks, its evidence, its attempts and its change."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from orchestrator.core import facts
from orchestrator.core.changed_checks import describe
from orchestrator.core.evidence import Evidence
from orchestrator.core.tasks import Task
from orchestrator.plan.survey import describe_skipped
from orchestrator.views.changes import Change, Changes
from orchestrator.views.diff import CLOSED_BY
from orchestrator.views.page import patch, risk
from orchestrator.views.report.document import Item, Line, TaskOutcome, clock, item
from orchestrator.views.report.sections import tasks
from orchestrator.views.report.sources import Sources

MOST_LINES = 200_000
# The page has the title and the id above it.
_HEADING = re.compile(r"\A\s*# .*\s+Task id: \S+")


class Card(NamedTuple):
    task: Task
    title: str
    standing: Line
    risks: list[risk.Risk]
    changes: list[Change]

    @property
    def lines(self) -> int:
        return sum(change.lines for change in self.changes)


class Diff(NamedTuple):
    changes: Sequence[Change]
    files: list[patch.File]
    pages: list[list[patch.Piece]]


class Review:
    def __init__(self, sources: Sources, changes: Changes) -> None:
        self._sources, self._changes = sources, changes

    def cards(self, chosen: Sequence[Task]) -> list[Card]:
        """Return the tasks with the riskiest first."""
        sources, changes = self._sources, self._changes.of(chosen)
        return [
            Card(
                task,
                sources.scrub(sources.declared[task.id]["title"]),
                tasks.standing(sources, task),
                risk.risks(task, changes[task.id]),
                changes[task.id],
            )
            for task in risk.riskiest_first(chosen, changes)
        ]

    def diff(self, changes: Sequence[Change]) -> Diff:
        sources = self._sources
        patches = (
            (number, self._changes.patch(change, sources.plan.secrets))
            for number, change in enumerate(changes)
            if change.lines <= MOST_LINES
        )
        files = [f for n, text in patches for f in patch.files_in(sources.without_places(text), n)]
        return Diff(changes, files, patch.pages(files))

    def why_no_change(self, task: Task) -> str:
        if self._changes.lacks_commits(task):
            return "Its commits are not on this machine."
        if task.rule.has_child:
            return "Its work is done by a child plan, in another repository."
        if task.closed:
            return "It has changed nothing."
        return "It has no checkpoint with a change yet."

    def child_command(self, child: facts.Child) -> str:
        return self._sources.scrub(shlex.join(["swarmlead", "web", "--plan", child.folder]))

    def brief(self, task: Task) -> str:
        text = self._sources.plan.contract.live.texts.get(task.id, "")
        return self._sources.scrub(_HEADING.sub("", text)).strip()

    def actions(self, task: Task) -> list[str]:
        """Return the commands that have a chance. Each still decides for itself."""
        if task.skipped:
            return ["retry"]
        if task.phase == "done":
            has_work = not (task.rule.checks_all or task.rule.laneless or task.rule.merges)
            return ["reopen", "drop"] if has_work else []
        offered = {
            "answer": not (task.awaits_child or task.rule.checks_all),
            "accept": task.waivable,
            "retry": task.needs_developer or (task.retries.failures and not task.lane),
            "skip": not task.rule.checks_all,
        }
        return [name for name, applies in offered.items() if applies]

    def evidence(self, task: Task) -> Iterator[Item]:
        sources, landing, verdict = self._sources, task.landing, task.review.verdict
        found = landing.evidence or Evidence()
        if task.phase == "done" and landing.closed_by:
            yield item(f"It is done because {CLOSED_BY[landing.closed_by]}.")
        if task.skipped:
            yield item(f"{describe_skipped(sources.layout, task)}.")
        if landing.closed_by and task.phase != "done":
            yield item("What follows was found when it last landed.")
        if landing.rejection and task.phase != "done":
            yield item(
                TaskOutcome("It did not land: ", "bad"), sources.prose(landing.rejection.reason)
            )
        if found.proof:
            names = sources.prose(found.proof.shown(20))
            yield item(TaskOutcome("Failed before, and passes now: ", "good"), names)
        intents = (fact for fact in self._facts[task.id] if isinstance(fact, facts.Intent))
        proofs = {f.commit: f.evidence.proof for f in intents if f.evidence and f.evidence.proof}
        for commit in filter(proofs.__contains__, landing.landed[:-1]):
            names = sources.prose(proofs[commit].shown(20))
            yield item(f"Its earlier commit {commit[:10]} was proved by ", names)
        for each in found.changed_checks:
            yield item(TaskOutcome("Changed expectation: ", "bad"), sources.prose(describe(each)))
        if found.suite:
            count = "" if found.passed is None else f", and {found.passed} tests pass"
            yield item(sources.code(found.suite), f" is no worse{count}.")
        yield from self._gates.of(task)
        lists = {
            "Passed before its last change too: ": landing.baseline.passed
            if landing.baseline
            else (),
            "Failing without it too: ": found.red.first,
            "Flaky: ": landing.flaky,
            "Its agent was denied: ": task.past.denied,
            "It was also granted: ": task.adjustments.granted,
        }
        yield from (item(k, sources.prose(", ".join(v))) for k, v in lists.items() if v)
        if verdict and verdict.by:
            findings: Line = (": ", sources.prose(verdict.findings)) if verdict.findings else (".",)
            yield item(
                "Its review by ", sources.code(verdict.by), f" was {verdict.state}", *findings
            )
        yield from (item("Its agent ", sources.prose(text)) for text in task.past.decisions)
        if task.past.own_question:
            yield item("Its agent asked ", sources.prose(task.past.own_question))
        if task.past.note:
            yield item("Its agent's note: ", sources.prose(task.past.note))

    def attempts(self, task: Task) -> Iterator[Item]:
        for fact in self._facts[task.id]:
            if line := self._step(task, fact):
                yield item(f"{clock(fact.at)}: ", *line)

    def launches(self, task: Task) -> list[facts.Launch]:
        return [fact for fact in self._facts[task.id] if isinstance(fact, facts.Launch)]

    def _step(self, task: Task, fact: facts.Fact) -> Line | None:
        sources = self._sources
        match fact:
            case facts.Launch():
                what = "a review" if fact.review else f"attempt {fact.attempt}"
                return (f"{what} started on ", sources.code(fact.account))
            case facts.End(next="handoff"):
                return (f"attempt {fact.attempt} was handed off ({fact.reason})",)
            case facts.Blocked():
                return (f"it needed you ({fact.escalation}): ", sources.prose(fact.needs))
            case facts.Answer():
                who = "an agent relayed an answer" if fact.relayed_by else "you answered"
                return (f"{who}: ", sources.prose(fact.text))
            case facts.Child():
                return ("its child plan had the go-ahead",)
            case facts.Milestone():
                return ("in its child plan, ", sources.prose(fact.text))
            case facts.ChildDone():
                return ("its child plan released ", sources.code(fact.pin.version))
            case facts.Amended():
                return ("you sent it back: ", sources.prose(fact.sent_back[task.id]))
        return tasks.incident(sources, fact) if isinstance(fact, facts.TaskFact) else None

    @cached_property
    def _gates(self) -> tasks.GateRuns:
        return tasks.GateRuns(self._sources)

    @cached_property
    def _facts(self) -> dict[str | None, list[facts.Fact]]:
        by_task: dict[str | None, list[facts.Fact]] = defaultdict(list)
        for fact in self._sources.history:
            if isinstance(fact, facts.TaskFact | facts.Blocked):
                by_task[fact.task].append(fact)
            for task in fact.sent_back if isinstance(fact, facts.Amended) else ():
                by_task[task].append(fact)
        return by_task
