"""Lists the checks that tasks have altered, and those that fail through no task's fault."""

from collections.abc import Iterator

from orchestrator.core import facts
from orchestrator.core.changed_checks import describe
from orchestrator.views.report.document import Item, item
from orchestrator.views.report.sources import Sources


def altered(sources: Sources) -> Iterator[Item]:
    # A later run of its gates on the same commit alters nothing.
    intents = sources.all(facts.Intent)
    found = {
        (f.task, f.commit): c for f in intents if f.evidence and (c := f.evidence.changed_checks)
    }
    for task in sources.state.tasks.values():
        for commit in dict.fromkeys(task.landing.landed):
            for each in found.get((task.id, commit), ()):
                by = "you accepted that" if task.landing.waived else "its reviewer approved that"
                why = "its `touches` name the file" if each.named else by
                yield item(f"{task.id}: ", sources.prose(describe(each)), f"; {why}.")


def unreliable(sources: Sources) -> Iterator[Item]:
    last = sources.state.proven and sources.state.proven.evidence
    if last and last.suite:
        suite = sources.code(last.suite)
        if last.passed is None:
            yield item(suite, " has an unknown runner, so only its exit status was judged.")
        if last.red:
            names = sources.prose(last.red.shown())
            yield item("These fail through no task's change, and blocked nothing: ", names, ".")
    flaky = {(fact.command, fact.tests): None for fact in sources.all(facts.Flaky)}
    for command, tests in flaky:
        where = (" in ", sources.prose(", ".join(tests))) if tests else ()
        yield item(sources.code(command), " is flaky", *where, ": it failed, and then passed.")
