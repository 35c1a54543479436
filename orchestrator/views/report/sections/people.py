"""What agents and the developer asked, answered, decided and changed."""

import json
from collections.abc import Iterator

from orchestrator.core import facts
from orchestrator.views.report.document import Item, Line, TaskOutcome, clock, item
from orchestrator.views.report.sources import Sources
from orchestrator.views.watch.narration import words


def open_needs(sources: Sources) -> Iterator[Item]:
    escalations = sources.state.escalations()
    yield from (item(*_escalation(sources, each)) for each in escalations)
    for task in sources.state.tasks.values():
        if task.waiting and task.waiting.for_developer and not task.closed:
            yield item(f"{task.id} waits: ", sources.prose(task.waiting.reason or ""))
    if escalations:
        yield item(sources.code("swarmlead status"), " has the command to give next.")


def decisions(sources: Sources) -> Iterator[Item]:
    tasks = sources.state.tasks.values()
    found = [(task.id, text) for task in tasks for text in task.past.decisions]
    for written in sources.all(facts.Packet):
        if packet := sources.packet(written.path):
            found += [(written.task, note_text(note)) for note in packet.decisions]
    # A packet that is written afresh repeats the notes of the one that it replaces.
    return (item(f"{task}: ", sources.prose(text)) for task, text in dict.fromkeys(found))


def escalations(sources: Sources) -> Iterator[Item]:
    still_open = sources.state.escalations()
    for fact in sources.history:
        when = f"{clock(fact.at)}: "
        match fact:
            case facts.Blocked():
                mark: Line = (" ", TaskOutcome("open", "bad")) if fact in still_open else ()
                yield item(when, *_escalation(sources, fact), *mark)
            case facts.Answer():
                whose = "relayed by an agent" if fact.relayed_by else "answered"
                yield item(when, f"{fact.task}, {whose}: ", sources.prose(fact.text))
            case facts.Retry():
                yield item(when, f"{fact.task}, retried")


def changes(sources: Sources) -> Iterator[Item]:
    for fact in sources.history:
        when = f"{clock(fact.at)}: "
        if isinstance(fact, facts.Capped):
            account = sources.code(f"{fact.prefix or ''}@{fact.profile}")
            cap = "no longer capped" if fact.percent is None else f"capped at {fact.percent}%"
            yield item(when, account, f" was {cap}")
        elif isinstance(fact, facts.Moved):
            yield item(when, words(fact) or "")
        elif isinstance(fact, facts.Amended) and _is_adjustment(fact):
            said = (item(f"{task}: ", sources.prose(text)) for task, text in fact.sent_back.items())
            yield item(when, sources.prose(words(fact) or ""), details=said)
        elif isinstance(fact, facts.Amended):
            groups = {"skipped": fact.skipped, "restored": fact.restored, "reopened": fact.reopened}
            news = "".join(f"; {how} {', '.join(ids)}" for how, ids in groups.items() if ids)
            edits = (item(f"{task}: ", sources.prose(text)) for task, text in fact.changed.items())
            yield item(when, f"the plan was amended{news}", details=edits)


def _is_adjustment(amended: facts.Amended) -> bool:
    return bool(amended.added or amended.granted or amended.sent_back or amended.by_hand)


def messages(sources: Sources) -> Iterator[Item]:
    for each in sources.all(facts.Message):
        if not each.this_attempt:
            fate = " (stale)" if each.stale else " (refused)" if each.refused else ""
            yield item(
                f"{clock(each.at)}: {each.kind} from ",
                each.sender_task or sources.code(each.sender),
                " to ",
                sources.code(", ".join(each.to) or "nobody"),
                f"{fate}: ",
                sources.prose(each.text),
            )


def note_text(note: object) -> str:
    """Return an entry of a packet's lists as text. It may be any JSON value."""
    return note if isinstance(note, str) else json.dumps(note, ensure_ascii=False)


def _escalation(sources: Sources, blocked: facts.Blocked) -> Line:
    subject = sources.code(blocked.account) if blocked.account else blocked.task or "The plan"
    return (subject, f", {blocked.escalation}: ", sources.prose(blocked.needs))
