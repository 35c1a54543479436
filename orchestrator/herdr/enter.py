"""The first process of a pane that we open: `python -m orchestrator.herdr.enter TICKET CWD`.

It stands where a shell would. It runs the program named in the ticket as the terminal's foreground
job, once, and then stays, because Herdr closes a pane when its first process exits.
"""

import os
import select
import signal
import sys
import termios
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from orchestrator.system.files import read_json

PANE_VARIABLES = frozenset(
    {
        "TERM",
        "COLORTERM",
        "TERM_PROGRAM",
        "TERM_PROGRAM_VERSION",
        "HERDR_ENV",
        "HERDR_SOCKET_PATH",
        "HERDR_BIN_PATH",
        "HERDR_SESSION",
        "HERDR_WORKSPACE_ID",
        "HERDR_TAB_ID",
        "HERDR_PANE_ID",
        "HERDR_PANE_RUNTIME_ID",
    }
)
# An opener that died, or never heard Herdr's answer, sends no ticket. Its pane closes itself.
_PATIENCE = 600
_TERMINAL = 0


def main(ticket: Path, cwd: Path) -> None:
    usual = termios.tcgetattr(_TERMINAL)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # Lets a background group take the terminal.
    _mute(usual)
    order = _claim_ticket(ticket)
    if order is None:
        return
    # Flushing keeps what was typed so far from reaching the program.
    termios.tcsetattr(_TERMINAL, termios.TCSAFLUSH, usual)
    child = os.fork()
    if child == 0:
        _exec_in_foreground(order["argv"], _environment(order["env"]), cwd)
    code = _wait(child)
    with suppress(OSError, termios.error):  # The terminal has gone if the pane is closing.
        os.tcsetpgrp(_TERMINAL, os.getpgrp())
        _mute(usual)
        ending = f"ended by signal {-code}" if code < 0 else f"exited with status {code}"
        os.write(_TERMINAL, f"\n[{ending}]\n".encode())
        while os.read(_TERMINAL, 4096):
            pass


def _mute(usual: list[Any]) -> None:
    """Make keys do nothing: no echo, no signal, no end of file, no flow control."""
    muted: list[Any] = [*usual[:6], list(usual[6])]
    muted[0] &= ~termios.IXON
    muted[3] &= ~(termios.ECHO | termios.ICANON | termios.ISIG)
    muted[6][termios.VMIN], muted[6][termios.VTIME] = 1, 0
    termios.tcsetattr(_TERMINAL, termios.TCSANOW, muted)


def _claim_ticket(ticket: Path) -> Any:
    deadline = time.monotonic() + _PATIENCE
    pause = 0.005
    while time.monotonic() < deadline:
        order = read_json(ticket)
        if order and order["pane"] == os.environ["HERDR_PANE_ID"]:
            with suppress(FileNotFoundError):
                ticket.unlink()  # Only one process can succeed at this.
                return order
        if select.select([_TERMINAL], [], [], pause)[0] and not os.read(_TERMINAL, 4096):
            break
        pause = min(pause * 1.2, 0.5)
    return None


def _environment(given: Mapping[str, str]) -> dict[str, str]:
    # The opener's values describe the opener's terminal, even where this pane has none.
    env = {name: value for name, value in given.items() if name not in PANE_VARIABLES}
    return env | {name: os.environ[name] for name in PANE_VARIABLES if name in os.environ}


def _exec_in_foreground(argv: list[str], env: dict[str, str], cwd: Path) -> NoReturn:
    try:
        os.setpgid(0, 0)
        os.tcsetpgrp(_TERMINAL, os.getpid())
        for number in (signal.SIGTTOU, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)  # An ignored signal stays so across exec.
        os.chdir(cwd)
        os.execvpe(argv[0], argv, env)
    except (OSError, ValueError) as error:
        print(f"swarmlead: cannot start {argv[0]}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def _wait(child: int) -> int:
    while os.WIFSTOPPED(status := os.waitpid(child, os.WUNTRACED)[1]):
        if os.WSTOPSIG(status) == signal.SIGTSTP:
            with suppress(ProcessLookupError):
                os.killpg(child, signal.SIGCONT)  # There is no shell to type `fg` into.
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
