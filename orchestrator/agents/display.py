"""The types in which a kind of agent describes what it shows, in a transcript and in a pane."""

from collections.abc import Callable, Mapping
from typing import NamedTuple


class ToolCall(NamedTuple):
    tool: str
    subject: str


class ToolOutput(NamedTuple):
    text: str


TranscriptEntry = str | ToolCall | ToolOutput


class ScreenLayout(NamedTuple):
    """Describes a terminal interface that draws its input box between two horizontal rules."""

    # The characters with which the first line of the box may start.
    prompt_marks: str
    # Takes the lines above the box, and returns the errors that ended the turn, one line each.
    closing_errors: Callable[[list[str]], list[str]]
    # Regular expressions, by the meanings that `herdr/screens.py` looks up.
    phrases: Mapping[str, str]
    # A footer that shows only while the program is starting, when the box is not ready for keys.
    starting_footer: str | None = None
    # At the start of a message, `!` runs a shell command and `/` one of the program's own.
    special_first: str = "!/#&?"
    # In the last word, a mention opens a menu that takes the Enter, and a backslash escapes it.
    special_last: str = "@$/:#\\"
