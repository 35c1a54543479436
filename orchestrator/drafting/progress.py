"""Shows on a terminal that a command still runs, in one line that is gone when it ends."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from orchestrator.evidence.vacuity import without_colours
from orchestrator.text import one_line

# A quicker command would only make the line flicker.
_QUIET_SECONDS = 0.5


@contextmanager
def progress_line(command: str, latest_output: Callable[[], str] = str) -> Iterator[None]:
    """The line goes to stderr, so that it spoils no JSON. A pipe gets nothing."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    began, console = time.monotonic(), Console(stderr=True)

    def line() -> Text:
        if (seconds := time.monotonic() - began) < _QUIET_SECONDS:
            return Text()
        clock = "{}:{:02}".format(*divmod(int(seconds), 60))
        said = without_colours(latest_output()).strip().splitlines()
        last = (f"  {one_line(said[-1])}" if said else "", "dim")
        parts = (f"    {clock}  ", "cyan"), one_line(command, 40), last
        return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")

    live = Live(
        console=console,
        get_renderable=line,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    try:
        # A terminal that has gone away must not keep `teardown` from running.
        with suppress(OSError):
            live.start()
            # Rich hides the cursor, and a process that is killed could not show it again.
            console.show_cursor(True)
        yield
    finally:
        with suppress(OSError):
            live.stop()
