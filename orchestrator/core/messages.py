"""Who may say what to whom, and the lead's own notices."""

from collections.abc import Iterable

from capacity import capacity_line
from orchestrator.core import facts, pool
from orchestrator.core.letters import Say
from orchestrator.core.reports import read_report, without_capacity_line
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.core.turn import Turn
from orchestrator.mail.mailbox import LEAD
from orchestrator.mail.spool import OPEN_ASK_LIMIT

DEVELOPER = "developer"

_DECIDE_YOURSELF = (
    "`blocked` needs a class from C1 to C7, and your brief lists them. If none fits, decide "
    "yourself, and report the options, your choice, the reason and how to undo it."
)


def relay(turn: Turn, letter: Say) -> None:
    state = turn.state
    launch = state.launches.get(letter.sender or "")
    text, stale = letter.text, letter.sender is not None and launch is None
    if launch:
        account = account_named(launch.account)
        line = capacity_line(pool.standing(state, account, turn.now), account.profile)
        text = f"{without_capacity_line(text)}\n{line}"
        lane = state.tasks[launch.task].lane
        stale = lane is None or lane.launch != launch
    ask = state.open_asks.get(letter.reply_to or "")
    to = (ask.sender_task or LEAD) if ask else letter.to
    sender_task = launch.task if launch else None
    message = facts.Message(
        id=letter.id,
        kind=letter.kind,
        sender=letter.sender or DEVELOPER,
        sender_task=sender_task,
        to=(to,) if to else (),
        text=text,
        reply_to=letter.reply_to,
        stale=stale,
        refused=None if stale else _refusal(state, letter, sender_task or LEAD),
    )
    turn.record(message)
    if message.refused:
        _turn_down(turn, message, f"Your {letter.kind} was not delivered: {message.refused}.")
    elif sender_task and not stale and letter.kind == "notice" and to == LEAD:
        report = read_report(text)
        if report and report.stop == "blocked" and not report.escalation:
            tell(turn, f"unclassed-{letter.id}", [sender_task], _DECIDE_YOURSELF)


def tell(turn: Turn, notice_id: str, tasks: Iterable[str], text: str) -> None:
    """Send the current attempts of these tasks a notice, unless it was sent before."""
    if notice_id not in turn.state.seen_ids and (to := tuple(tasks)):
        notice = facts.Message(
            id=notice_id, kind="notice", sender=LEAD, to=to, text=text, this_attempt=True
        )
        turn.record(notice)


def close_orphaned_asks(turn: Turn) -> None:
    tasks = turn.state.tasks
    for ask in list(turn.state.open_asks.values()):
        parties = (tasks.get(name or "") for name in (ask.sender_task, *ask.to))
        if finished := next((task for task in parties if task and task.phase == "done"), None):
            _turn_down(turn, ask, f"No answer will come: {finished.id} is done.")


def _refusal(state: State, letter: Say, mailbox: str) -> str | None:
    if letter.kind == "reply":
        ask = state.open_asks.get(letter.reply_to or "")
        return None if ask and mailbox in ask.to else "you hold no open ask with that id"
    if letter.to != LEAD and letter.to not in state.tasks:
        return f"the plan has no task {letter.to}"
    if letter.to != LEAD and state.tasks[letter.to].phase == "done":
        return f"{letter.to} is done, so nobody reads its mail"
    asked = [ask for ask in state.open_asks.values() if (ask.sender_task or LEAD) == mailbox]
    if letter.kind == "ask" and len(asked) >= OPEN_ASK_LIMIT:
        return f"{OPEN_ASK_LIMIT} of your asks are still open"
    return None


def _turn_down(turn: Turn, message: facts.Message, text: str) -> None:
    is_ask = message.kind == "ask"
    answer = facts.Message(
        id=f"closed-{message.id}",
        kind="reply" if is_ask else "notice",
        sender=LEAD,
        to=(message.sender_task or LEAD,),
        text=text,
        reply_to=message.id if is_ask else None,
    )
    turn.record(answer)
