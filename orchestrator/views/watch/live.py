"""The board at the foot of a terminal, with the news scrolling by above it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from orchestrator.core import facts
from orchestrator.plan.records import PlanRecords
from orchestrator.text import one_line
from orchestrator.views.watch import narration
from orchestrator.views.watch.board import Board
from orchestrator.views.watch.display import Display

# Of the terminal's lines, these are left for the latest news.
_NEWS_LINES = 3


class _Terminal(Console):
    def on_broken_pipe(self) -> None:
        """Ignore it. Rich would end the process, which may be the lead."""


class LiveBoard(Display):
    patience, has_board = 1.0, True

    def __init__(self, records: PlanRecords) -> None:
        self._board, self._console = Board(records), _Terminal()
        self._live = Live(
            console=self._console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )

    def __enter__(self) -> Self:
        self._live.start()
        # A lead that is killed could not bring it back.
        self._console.show_cursor(True)
        return self

    def __exit__(self, *_: object) -> None:
        self.show([])
        with suppress(OSError):
            self._live.stop()

    def tell(self, news: Sequence[facts.Fact]) -> None:
        try:
            lines = self._board.lines(self._console, max(self._console.height - _NEWS_LINES - 1, 2))
        except Exception as error:
            # This may be the lead's process. It deals with bad records itself, and needs no board.
            why = one_line(f"{type(error).__name__}: {error}")
            lines = [Text(f"The board cannot be drawn ({why}); see `swarmlead status`", "yellow")]
        # Printing alone would repeat the board as it was last refreshed.
        self._live.update(Group(Text(), *lines), refresh=True)
        if told := "\n".join(filter(None, map(narration.line, news))):
            self._console.print(Text(told))
