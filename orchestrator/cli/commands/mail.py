"""`notify`, `ask`, `reply` and `inbox`."""

import argparse
import json
import math
import sys
import time
from pathlib import Path

from orchestrator.cli.caller import fit_to_send, lane_address, lane_attempt
from orchestrator.errors import BadInput, NotAllowed, WrongState
from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.outbox import spool_of_caller
from orchestrator.model.mail import LEAD, OPEN_ASK_LIMIT, TEXT_LIMIT
from orchestrator.plan.finding import find_plan
from orchestrator.plan.layout import Layout, task_id
from orchestrator.system.wakeup import Wakeup
from orchestrator.text import printable

SUMMARIES = {
    "notify": "Send a notice to the lead or a lane.",
    "ask": "Ask the lead or a lane one question, without waiting. Prints the ask's id.",
    "reply": "Answer an ask, once.",
    "inbox": "Show unread messages. Outside a lane, those sent to the lead.",
}


def main(arguments: list[str]) -> int:
    command = arguments[0]
    parser = argparse.ArgumentParser(f"swarmlead {command}", description=SUMMARIES[command])
    parser.add_argument("--plan", type=Path, help="the plan's folder")
    if command == "inbox":
        parser.add_argument("--json", action="store_true", help="print a JSON array")
        parser.add_argument("--all", action="store_true", help="include those already read")
        waiting = "wait for a message; exit 1 if none comes in this time"
        parser.add_argument(
            "--wait", type=float, nargs="?", const=math.inf, metavar="SECONDS", help=waiting
        )
    else:
        target = "the ask's id" if command == "reply" else "`lead`, a task or a lane's address"
        parser.add_argument("to", help=target)
        parser.add_argument("text", nargs="+", help="the message, or - to read it from stdin")
    options = parser.parse_intermixed_args(arguments[1:])
    layout = find_plan(options.plan)
    mailbox = Mailbox(layout.mail, layout.task_at(lane_address() or "") or LEAD)
    if command == "inbox":
        return _inbox(mailbox, options)
    text = " ".join(options.text)
    if text == "-":
        text = sys.stdin.buffer.read(TEXT_LIMIT + 1).decode(errors="replace")
    letter = {"sender": lane_address(), "text": fit_to_send(text)}
    spool = spool_of_caller(layout.mail)
    if command == "notify":
        spool.post("notice", to=_recipient(layout, options.to), **letter)
    elif command == "ask":
        _check_room_for_an_ask(mailbox)
        ask = spool.post("ask", to=_recipient(layout, options.to), **letter)
        mailbox.flag(ask, "asked")
        print(ask)
    else:
        _check_answerable(mailbox, options.to)
        spool.post("reply", reply_to=options.to, **letter)
        mailbox.flag(options.to, "answered")
    return 0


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


def _check_room_for_an_ask(mailbox: Mailbox) -> None:
    unanswered = mailbox.flagged("asked") - {mail.reply_to for mail in mailbox.all()}
    if len(unanswered) >= OPEN_ASK_LIMIT:
        raise NotAllowed(f"{OPEN_ASK_LIMIT} of your asks are still open; go on without an answer")


def _check_answerable(mailbox: Mailbox, ask: str) -> None:
    kind = next((mail.kind for mail in mailbox.all() if mail.id == ask), None)
    if kind is None:
        raise WrongState(f"you have no message {ask!r}; see `swarmlead inbox --all`")
    if kind != "ask":
        raise NotAllowed(f"{ask} is a {kind}, and only an ask can be answered")
    if ask in mailbox.flagged("answered"):
        raise NotAllowed(f"{ask} has been answered, and an ask gets one reply")


def _inbox(mailbox: Mailbox, options: argparse.Namespace) -> int:
    unread = mailbox.unread(lane_attempt())
    if options.wait is not None and not unread:
        deadline = time.monotonic() + options.wait
        with Wakeup(mailbox.wakeups) as wakeup:
            while not (unread := mailbox.unread(lane_attempt())):
                if not (left := deadline - time.monotonic()) > 0:
                    break
                wakeup.wait(min(left, 5))
    shown = mailbox.all() if options.all else unread
    if options.json:
        print(json.dumps([mail._asdict() for mail in shown]))
    else:
        print(printable("\n\n".join(mail.as_data() for mail in shown)) or "No unread messages.")
    # Only what has really been printed counts as read.
    sys.stdout.flush()
    for mail in unread:
        mailbox.flag(mail.id, "read")
    return 1 if options.wait is not None and not unread else 0
