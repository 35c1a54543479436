"""The guarantees as checks of one history. They read the facts themselves, not the core's state."""

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.core import facts
from orchestrator.model.attempts import Ending

# An attempt that ended so may never have had an agent.
_UNSTARTED = (Ending.LOST, Ending.REFUSED, Ending.LOGIN, Ending.PROGRAM, Ending.STOPPED)


class Pass(NamedTuple):
    task: str
    criterion: str
    # The journal has it, as an observed run.
    recorded: bool


@dataclass(frozen=True)
class AuditInput:
    """A history, and what the world showed just after it was read."""

    history: Sequence[facts.Fact]
    tasks: Collection[str]
    # The tasks that were complete before swarmlead led the plan.
    done_before: Collection[str]
    on_branch: Container[str]
    # The passing gate runs, by the path of their log.
    passes: Mapping[str, Pass]
    # By contract and task, the criteria that a command must prove.
    criteria: Mapping[tuple[str, str], Collection[str]]
    # The addresses of the lanes that still have a process.
    writers: Container[str]
    # By mailbox, the ids of its mail.
    mail: Mapping[str, Container[str]]
    # The ids of the letters that were confirmed to their senders, and of those still waiting.
    acknowledged: Collection[str]
    spooled: Container[str]
    # By task, work that should be somewhere and is not.
    lost: Mapping[str, str]
    # A lead runs, or is about to.
    led: bool
    now: float


def violations(evidence: AuditInput) -> dict[str, list[str]]:
    return {rule: list(check(evidence)) for rule, (check, _) in RULES.items()}


def _one_lead(evidence: AuditInput) -> Iterator[str]:
    epoch = 0
    for fact in evidence.history:
        if isinstance(fact, facts.Lead):
            if fact.epoch <= epoch:
                yield f"{fact.address} led epoch {fact.epoch} after epoch {epoch} had begun"
            epoch = max(epoch, fact.epoch)
        elif fact.epoch < epoch:
            kind = type(fact).__name__.lower()
            yield f"epoch {fact.epoch} recorded `{kind}` during epoch {epoch}"


def _one_writer(evidence: AuditInput) -> Iterator[str]:
    running: dict[str, facts.Launch] = {}
    unaccepted: set[str] = set()
    for fact in evidence.history:
        match fact:
            case facts.Launch():
                if earlier := running.get(fact.task):
                    yield f"{fact.address} got {fact.task} while {earlier.address} had it"
                running[fact.task] = fact
            case facts.Accepted():
                unaccepted.discard(fact.task)
            case facts.Intent() | facts.Proposed() if fact.task in running:
                yield f"{fact.task} was landed while {running[fact.task].address} had it"
            case facts.End() if lane := running.pop(fact.task, None):
                if lane.address in evidence.writers:
                    yield f"{lane.address} has ended, and still has a process"
                if fact.task in unaccepted and fact.ending not in _UNSTARTED:
                    yield f"{lane.address} went on with {fact.task} without accepting a packet"
                if fact.next == "handoff":
                    unaccepted.add(fact.task)


def _messages(evidence: AuditInput) -> Iterator[str]:
    applied: Counter[str] = Counter()
    done: set[str] = set()
    settled = evidence.history[-1:] and isinstance(evidence.history[-1], facts.Released)
    for fact in evidence.history:
        applied.update(filter(None, [fact.id if isinstance(fact, facts.Message) else fact.letter]))
        match fact:
            case facts.Landed():
                done.add(fact.task)
            case facts.Amended():
                done -= set(fact.reopened)
            case facts.Message(stale=False, refused=None):
                # A lead delivers just after it records, and a successor makes up for a dead one.
                due = settled or (evidence.led and evidence.now - fact.at > 60)
                for name in (name for name in fact.to if due and name not in done):
                    if fact.id not in evidence.mail.get(name, ()):
                        yield f"the message {fact.id} never reached {name}"
    yield from (f"the letter {name} took effect {n} times" for name, n in applied.items() if n > 1)
    for name in evidence.acknowledged:
        if name not in applied and name not in evidence.spooled:
            yield f"the letter {name} was sent, and is nowhere"


def _gates(evidence: AuditInput) -> Iterator[str]:
    latest: dict[str, facts.Intent] = {}
    gated: set[str] = set()
    # What had landed before someone else changed the branch was looked for on it then.
    moves = (n for n, fact in enumerate(evidence.history) if isinstance(fact, facts.Moved))
    last_move = max(moves, default=-1)
    for number, fact in enumerate(evidence.history):
        match fact:
            case facts.Intent():
                latest[fact.task] = fact
                gated.add(fact.commit)
                if fact.commit in evidence.on_branch and (lack := _unproved(evidence, fact, False)):
                    yield f"{fact.task} put {fact.commit[:10]} on the branch without {lack}"
            case facts.Landed():
                intent = latest.get(fact.task)
                if intent is None or intent.commit != fact.commit:
                    yield f"{fact.task} closed on {fact.commit[:10]}, where its gates did not run"
                elif fact.commit not in evidence.on_branch and number > last_move:
                    yield f"{fact.task} is closed, and the branch lacks its {fact.commit[:10]}"
                elif lack := _unproved(evidence, intent, True):
                    yield f"{fact.task} is closed with no observed pass of {lack}"
            case facts.Published() if fact.commit not in gated:
                yield f"{fact.commit[:10]} was published, and no gate ran on it"


def _unproved(evidence: AuditInput, intent: facts.Intent, on_record: bool) -> str:
    runs = filter(None, map(evidence.passes.get, intent.gates))
    counted = (run for run in runs if run.recorded or not on_record)
    proved = {run.criterion for run in counted if run.task == intent.task}
    required = evidence.criteria.get((intent.contract, intent.task), ())
    return ", ".join(sorted(set(required) - proved))


def _work(evidence: AuditInput) -> Iterator[str]:
    return (f"{task}: {what}" for task, what in evidence.lost.items())


def _accounts(evidence: AuditInput) -> Iterator[str]:
    pool: Collection[str] = ()
    for fact in evidence.history:
        match fact:
            case facts.Pool():
                pool = fact.accounts
            case facts.Launch() if fact.account not in pool:
                yield f"{fact.address} ran on {fact.account}, which was not in the pool"


def _progress(evidence: AuditInput) -> Iterator[str]:
    still_open = set(evidence.tasks) - set(evidence.done_before)
    released: facts.Released | None = None
    parked: facts.Parked | None = None
    # The tasks that were done when their work left the branch.
    lost: set[str] = set()
    for fact in evidence.history:
        match fact:
            case facts.Lead():
                released = None
            case facts.Released():
                released = fact
            case facts.Parked():
                parked = fact
            case facts.Launch() | facts.Landed() | facts.Blocked() | facts.Waiting():
                parked = None
            case facts.Amended():
                still_open |= {*fact.reopened, *fact.restored}
                still_open -= set(fact.skipped)
                released = released and released.model_copy(update={"why": "paused"})
            case facts.Moved() if fact.lost or fact.found or fact.recheck:
                still_open -= lost.intersection(fact.found)
                lost = (lost - set(fact.found)) | (set(fact.lost) - still_open)
                still_open |= {*fact.lost, *fact.recheck}
                released = released and released.model_copy(update={"why": "paused"})
                parked = None
        if isinstance(fact, facts.Landed):
            still_open.discard(fact.task)
    # One that was restored may have been removed since.
    still_open &= set(evidence.tasks)
    if released and released.why == "done" and still_open:
        yield f"the plan ended with {', '.join(sorted(still_open))} open"
    if evidence.history and not released and not evidence.led:
        yield "its lead is gone, with no successor; `swarmlead run` resumes it"
    if evidence.led and parked and parked.until and evidence.now > parked.until + 600:
        yield "it is still parked, although the reset that it waited for has passed"


RULES: dict[str, tuple[Callable[[AuditInput], Iterator[str]], str]] = {
    "one_lead": (_one_lead, "No write came from a stale epoch"),
    "one_writer": (_one_writer, "Each checkout had one writer at a time"),
    "messages": (_messages, "No message was lost or applied twice"),
    "gates": (_gates, "Each task closed on observed gates, on a tree that landed"),
    "work": (_work, "No work was discarded"),
    "accounts": (_accounts, "No account outside the pool was used"),
    "progress": (_progress, "The plan moves on, or says why not"),
}
