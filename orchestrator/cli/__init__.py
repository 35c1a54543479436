"""The `swarmlead` command. Lanes run the mail commands often, so those import little."""

import os
import signal
import sys

from orchestrator.errors import CommandError
from orchestrator.text import printable

MAIL_COMMANDS = ("notify", "ask", "reply", "inbox")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    arguments = sys.argv[1:]
    if arguments[:1] == ["--plan"] and len(arguments) > 2:
        os.environ["SWARMLEAD_PLAN"], arguments = arguments[1], arguments[2:]
    try:
        code = _dispatch(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Otherwise Python reports the closed pipe again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 128 + signal.SIGPIPE
    except (CommandError, OSError) as error:
        print(f"swarmlead: {printable(str(error))}", file=sys.stderr)
        code = error.exit_code if isinstance(error, CommandError) else 1
    except KeyboardInterrupt:
        code = 130
    sys.exit(code)


def _dispatch(arguments: list[str]) -> int:
    if arguments and arguments[0] in MAIL_COMMANDS:
        from orchestrator.cli.commands import mail

        return mail.main(arguments)
    if arguments[:1] == ["ledger"]:
        from orchestrator.app.ledger_verbs import run_verb

        return run_verb(arguments[1:])
    may_lead = bool(arguments) and arguments[0] in ("run", "join", "land", "drop", "sync")
    if may_lead or (arguments[:1] == ["plan"] and "--run" in arguments):
        from orchestrator.herdr.hint import restart_with_hint

        restart_with_hint()
    from orchestrator.cli import app

    return app.main(arguments)
