"""Decides who may send which message to whom, and sends the lead's own notices."""

from collections.abc import Iterable

from capacity import capacity_line
from orchestrator.core import facts, pool, reports, requests
from orchestrator.core.letters import Say
from orchestrator.core.memory import Step
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.model import wire
from orchestrator.model.mail import LEAD, OPEN_ASK_LIMIT

DEVELOPER = "developer"

_DECIDE_YOURSELF = (
    "Only `blocked` with a class from C1 to C7 reaches the developer, and your brief lists them. "
    f"If none fits, decide yourself, and record it with {reports.RECORD_DECISION}."
)


def relay(step: Step, letter: Say) -> None:
    state = step.state
    launch = (state.launch_at_pane if letter.pasted_at else state.launches).get(letter.sender or "")
    text, stale = letter.text, bool(letter.sender and not launch and not letter.pasted_at)
    answers_brief = False
    if launch:
        account = account_named(launch.account)
        line = capacity_line(pool.standing(state, account, step.now), account.profile)
        text = f"{reports.without_capacity_line(text)}\n{line}"
        lane = state.tasks[launch.task].lane
        stale = lane is None or lane.launch != launch
        if lane and lane.opened and not stale and not lane.replied:
            answers_brief = letter.reply_to == lane.opened.ask
    ask = state.open_asks.get(letter.reply_to or "")
    to = LEAD if answers_brief else ask.origin if ask else letter.to
    message = facts.Message(
        **letter.model_dump(include={"id", "kind", "reply_to", "peer_id", "pasted_at"}),
        sender=launch.address if launch else letter.sender or DEVELOPER,
        sender_task=launch.task if launch else None,
        to=(to,) if to else (),
        text=text,
        stale=stale,
        stamped=_stamped_reply(ask, text) if ask else None,
    )
    if not stale and not answers_brief and (refusal := _refusal(state, letter, message.origin)):
        step.record(message.model_copy(update={"refused": refusal, "stamped": None}))
        # Another agent's pane gets an answer to its ask, and nothing that it did not ask for.
        if launch or letter.kind == "ask" or not letter.pasted_at:
            _turn_down(step, message, f"Your {letter.kind} was not delivered: {refusal}.")
        return
    if launch and not (stale or launch.review) and to == LEAD and letter.kind == "notice":
        request = requests.read_request(text, launch, f"for-{letter.id}")
        # It comes first, because a successor reads a letter again only if that is not on record.
        if request and request.letter not in state.seen_ids:
            step.record(request)
    step.record(message)
    if launch and not stale and to == LEAD and (answers_brief or letter.kind != "reply"):
        report = reports.read_report(text)
        if letter.kind == "ask" or (report and report.stop == "blocked" and not report.escalation):
            tell(step, f"unclassed-{letter.id}", [launch.task], _DECIDE_YOURSELF)
        elif missing := reports.missing_from_decision(text):
            parts = " and ".join(missing)
            lack = f"Your decision lacks its {parts}. Use {reports.RECORD_DECISION}."
            tell(step, f"partial-{letter.id}", [launch.task], lack)


def tell(
    step: Step, notice_id: str, tasks: Iterable[str], text: str, stamped: str | None = None
) -> None:
    """Send the current attempts of these tasks a notice, unless it was sent before."""
    if notice_id not in step.state.seen_ids and (to := tuple(tasks)):
        notice = facts.Message(id=notice_id, kind="notice", sender=LEAD, to=to, text=text)
        step.record(notice.model_copy(update={"this_attempt": True, "stamped": stamped}))


def instruct(step: Step, notice_id: str, task: str, text: str) -> None:
    """Give the task's current attempt the developer's own words, unless it has got them before."""
    if notice_id not in step.state.seen_ids:
        step.record(
            facts.Message(
                id=notice_id,
                kind="instruction",
                sender=DEVELOPER,
                to=(task,),
                text=text,
                this_attempt=True,
            )
        )


def close_orphaned_asks(step: Step) -> None:
    tasks = step.state.tasks
    for ask in list(step.state.open_asks.values()):
        parties = (tasks.get(name or "") for name in (ask.sender_task, *ask.to))
        if finished := next((task for task in parties if task and task.closed), None):
            _turn_down(step, ask, f"No answer will come: {finished.id} is {finished.phase}.")


def _refusal(state: State, letter: Say, mailbox: str) -> str | None:
    if letter.kind == "reply":
        ask = state.open_asks.get(letter.reply_to or "")
        return None if ask and mailbox in ask.to else "you hold no open ask with that id"
    if letter.to != LEAD and letter.to not in state.tasks:
        return f"the plan has no task {letter.to}"
    if letter.to != LEAD and state.tasks[letter.to].closed:
        return f"{letter.to} is {state.tasks[letter.to].phase}, so nobody reads its mail"
    asked = [ask for ask in state.open_asks.values() if ask.origin == mailbox]
    if letter.kind == "ask" and len(asked) >= OPEN_ASK_LIMIT:
        return f"{OPEN_ASK_LIMIT} of your asks are still open"
    return None


def _turn_down(step: Step, message: facts.Message, text: str) -> None:
    is_ask = message.kind == "ask"
    answer = facts.Message(
        id=f"closed-{message.id}",
        kind="reply" if is_ask else "notice",
        sender=LEAD,
        to=(message.origin,),
        stamped=_stamped_reply(message, text) if is_ask else None,
        text=text,
        reply_to=message.id if is_ask else None,
    )
    step.record(answer)


def _stamped_reply(ask: facts.Message, text: str) -> str | None:
    """Return the reply in the form of herdr-peers, signed by the pane that was asked."""
    if ask.peer_id and ask.pasted_at:
        return wire.reply(wire.sendable(text, {}), ask.peer_id, ask.pasted_at, {})
    return None
