"""`notify`, `ask`, `reply` and `inbox`. They use argparse, which starts faster than typer."""

import argparse
import json
import math
import sys
from pathlib import Path

from orchestrator.app import messages
from orchestrator.mail.mailbox import Mailbox
from orchestrator.model.mail import TEXT_LIMIT
from orchestrator.plan.finding import find_plan
from orchestrator.text import printable

SUMMARIES = {
    "notify": "Send a notice to `lead`, a task or a lane's address.",
    "ask": "Ask the lead or a lane, without waiting. Prints the ask's id.",
    "reply": "Answer an ask, once.",
    "inbox": "Show unread messages. Built-in agents get them unasked.",
}


def parser_of(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"swarmlead {command}", description=SUMMARIES[command])
    parser.add_argument("--plan", type=Path, metavar="FOLDER", help="The plan's folder.")
    if command == "inbox":
        parser.add_argument("--json", action="store_true", help="Print JSON.")
        parser.add_argument("--all", action="store_true", help="Include those already read.")
        waiting = "Wait for one, and exit 1 if none comes."
        parser.add_argument(
            "--wait", type=float, nargs="?", const=math.inf, metavar="SECONDS", help=waiting
        )
        return parser
    if command == "reply":
        parser.add_argument("to", metavar="ID", help="The ask's id.")
    else:
        parser.add_argument("to", metavar="TO", help="`lead`, a task or a lane's address.")
    parser.add_argument("text", metavar="TEXT", nargs="+", help="The message, or - for stdin.")
    return parser


def main(arguments: list[str]) -> int:
    command = arguments[0]
    options = parser_of(command).parse_intermixed_args(arguments[1:])
    layout = find_plan(options.plan)
    if command == "inbox":
        return _inbox(messages.mailbox_of_caller(layout), options)
    text = " ".join(options.text)
    if text == "-":
        text = sys.stdin.buffer.read(TEXT_LIMIT + 1).decode(errors="replace")
    if command == "notify":
        messages.notify(layout, options.to, text)
    elif command == "ask":
        print(messages.ask(layout, options.to, text))
    else:
        messages.reply(layout, options.to, text)
    return 0


def _inbox(mailbox: Mailbox, options: argparse.Namespace) -> int:
    unread = messages.unread(mailbox, options.wait)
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
