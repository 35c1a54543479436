"""Lists what the lead did not verify with a gate of its own."""

from collections.abc import Iterator

from orchestrator.core import facts
from orchestrator.core.tasks import Task
from orchestrator.plan.children import DONE_WITHOUT
from orchestrator.plan.survey import describe_skipped
from orchestrator.system.git import Git
from orchestrator.views.report.document import Item, item
from orchestrator.views.report.sources import Sources
from orchestrator.views.watch.narration import name_commits

_MOST_IN_A_LINE = 12


def doubts(sources: Sources) -> Iterator[Item]:
    tasks = sources.state.tasks.values()
    if unfinished := [task.id for task in tasks if not task.closed]:
        yield _naming("Not done:", unfinished)
    yield from _of_branch(sources)
    yield from (item(f"{describe_skipped(sources.layout, t)}.") for t in tasks if t.skipped)
    if earlier := [task.id for task in tasks if task.rule.finished_before]:
        yield _naming("Done outside swarmlead, and not landed by it:", earlier)
    verdicts = {task.id: task.review.verdict for task in tasks if task.review.verdict}
    if unseen := [name for name, verdict in verdicts.items() if verdict.state == "missing"]:
        yield _naming("REVIEW: missing for", unseen)
    if unproved := [task.id for task in tasks if task.is_unproved]:
        yield _naming("Not proved, as no check fails without its change:", unproved)
    if accepted := [task.id for task in tasks if task.landing.closed_by == "accepted"]:
        yield _naming("Landed on your word, with `accept`:", accepted)
    for task in tasks:
        yield from _of_task(sources, task)
    yield from _sign_offs(sources)
    for landed in {fact.task: fact for fact in sources.all(facts.Landed)}.values():
        if landed.kept:
            why = sources.prose(landed.kept)
            yield item(f"{landed.task}: its worktree was kept, because ", why)
    for text in dict.fromkeys(fact.text for fact in sources.all(facts.Warned)):
        yield item("The lead warned: ", sources.prose(text))


def _naming(words: str, tasks: list[str]) -> Item:
    names = ", ".join(tasks)
    if len(tasks) <= _MOST_IN_A_LINE:
        return item(f"{words} {names}.")
    return Item((f"{words} {len(tasks)} tasks.",), (item(names),), folded=True)


def _of_branch(sources: Sources) -> Iterator[Item]:
    layout, state = sources.layout, sources.state
    branch = sources.code(layout.branch)
    for task in (task for task in state.tasks.values() if task.lost):
        commit = task.landing.landed[0][:12]
        yield item(f"{task.id} landed as {commit}, but ", branch, " lacks its work.")
    if state.moved and state.moved.unchecked:
        commits = name_commits(state.moved)
        yield item(branch, f" has commits on which the plan's gates have not all run: {commits}.")
    if not (state.done or layout.host or Git(layout.repo).commit_of(f"refs/heads/{layout.branch}")):
        yield item(branch, " is gone.")
    if any(sources.all(facts.Restored)):
        yield item("The records were restored from a checkpoint, and may lack what came after it.")


def _of_task(sources: Sources, task: Task) -> Iterator[Item]:
    if task.phase == "done" and not sources.declared[task.id].get("gate_intent"):
        yield item(f"{task.id} has no gate.")
    gaps = (text for text in sorted(task.child.milestones) if text.startswith(DONE_WITHOUT))
    yield from (item(f"{task.id}: {text}.") for text in gaps)
    for gate in task.landing.baseline.passed if task.landing.baseline else ():
        yield item(f"{task.id}: ", sources.code(gate), " passed before the task too.")
    for denial in task.past.denied:
        yield item(f"{task.id}: its agent was denied ", sources.code(denial), ".")
    if task.past.own_question:
        question = sources.prose(task.past.own_question)
        yield item(f"{task.id}: its agent asked ", question, " and recorded no decision.")


def _sign_offs(sources: Sources) -> Iterator[Item]:
    last = {(e["task"], e["criterion"]): e for e in sources.events if e["type"] == "gate_run"}
    for (task, criterion), run in last.items():
        if run["trust"] != "observed" and run["exit_code"] == 0:
            whose = sources.code(run["actor"]["identity"])
            yield item(f"{task}: ", sources.code(criterion), " rests on the word of ", whose, ".")
