"""Sends messages and waits for them. Lanes do this often, so it imports little."""

import json
import time

from orchestrator.app.caller import fit_to_send, lane_address, lane_attempt
from orchestrator.errors import BadInput, NotAllowed, WrongState
from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.spool import spool_of_caller
from orchestrator.model.mail import LEAD, OPEN_ASK_LIMIT, Mail
from orchestrator.plan.layout import Layout, task_id
from orchestrator.system.wakeup import Wakeup


def mailbox_of_caller(layout: Layout) -> Mailbox:
    return Mailbox(layout.mail, layout.task_at(lane_address() or "") or LEAD)


def notify(layout: Layout, to: str, text: str) -> None:
    _post(layout, "notice", text, to=_recipient(layout, to))


def ask(layout: Layout, to: str, text: str) -> str:
    """Send a question, and return its id."""
    mailbox = mailbox_of_caller(layout)
    unanswered = mailbox.flagged("asked") - {mail.reply_to for mail in mailbox.all()}
    if len(unanswered) >= OPEN_ASK_LIMIT:
        raise NotAllowed(f"{OPEN_ASK_LIMIT} of your asks are still open; go on without an answer")
    ask_id = _post(layout, "ask", text, to=_recipient(layout, to))
    mailbox.flag(ask_id, "asked")
    return ask_id


def reply(layout: Layout, ask_id: str, text: str) -> None:
    mailbox = mailbox_of_caller(layout)
    kind = next((mail.kind for mail in mailbox.all() if mail.id == ask_id), None)
    if kind is None:
        raise WrongState(f"you have no message {ask_id!r}; see `swarmlead inbox --all`")
    if kind != "ask":
        raise NotAllowed(f"{ask_id} is a {kind}, and only an ask can be answered")
    if ask_id in mailbox.flagged("answered"):
        raise NotAllowed(f"{ask_id} has been answered, and an ask gets one reply")
    _post(layout, "reply", text, reply_to=ask_id)
    mailbox.flag(ask_id, "answered")


def unread(mailbox: Mailbox, wait: float | None) -> list[Mail]:
    """Return the caller's unread messages. If there are none, wait up to `wait` seconds."""
    attempt = lane_attempt()
    if (found := mailbox.unread(attempt)) or wait is None:
        return found
    deadline = time.monotonic() + wait
    with Wakeup(mailbox.wakeups) as wakeup:
        while not (found := mailbox.unread(attempt)) and (left := deadline - time.monotonic()) > 0:
            wakeup.wait(min(left, 5))
    return found


def _post(layout: Layout, kind: str, text: str, **fields: str) -> str:
    spool = spool_of_caller(layout.mail)
    return spool.post(kind, sender=lane_address(), text=fit_to_send(text), **fields)


def _recipient(layout: Layout, name: str) -> str:
    if name == LEAD or f":{layout.token}:lead" in name:
        return LEAD
    if task := layout.task_at(name):
        return task
    contracts = [layout.folder / "contract.json", *layout.folder.glob("contracts/*.json")]
    tasks = (task["id"] for path in contracts for task in json.loads(path.read_bytes())["tasks"])
    if task_id(name) in tasks:
        return task_id(name)
    raise BadInput(f"{name!r} is not `lead`, a task or a lane's address; see `swarmlead status`")
