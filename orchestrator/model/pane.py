"""Identifies the terminal pane in which a process runs."""

from typing import NamedTuple


class Pane(NamedTuple):
    """Identifies a pane by its terminal, since its id changes in a move and is reused later."""

    id: str
    terminal: str
