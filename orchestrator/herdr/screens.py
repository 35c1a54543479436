"""Reads an agent's pane, and says whether it shows a turn, an input box, a dialog or a usage limit.

The layout decides the state, and phrases only classify it. A kind with a `ScreenLayout` indents
what the model, a tool or a message says, and asks in place of its input box or in a frame above it.

Any other program is read by this convention:

- Its input line is the last line, and starts with `> `. A paste shows there in full, with a space
  or `↵` for each line break, or as `[Pasted Content N chars]`. A placeholder is dim.
- While it works, the line above says `esc to interrupt`.
- A dialog has one of the phrases below at the start of a line, and ends in choices, a key hint or
  a question. A blank line between the output and the input line rules a dialog out.
- A limit is announced, not indented, in the last two lines of output.
"""

# The CLIs' prompt marks look like `>`.
# ruff: noqa: RUF001
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import takewhile
from zoneinfo import ZoneInfo

from orchestrator.agents.kind import ScreenLayout
from orchestrator.agents.registry import built_in_kinds, kind_named
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.model.attempts import Ending


class ScreenState(StrEnum):
    WORKING = "working"
    IDLE = "idle"
    DIALOG = "dialog"
    USAGE_LIMIT = "usage_limit"
    GONE = "gone"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Dialog:
    # This is permission, bypass, login, consent, trust, payment or unknown.
    kind: str
    line: str


@dataclass(frozen=True)
class VendorError:
    """The vendor's error that ended the turn, or that the turn is still retrying."""

    ending: Ending
    line: str


@dataclass(frozen=True)
class ScreenReading:
    state: ScreenState
    dialog: Dialog | None = None
    draft: str | None = None
    # This is in epoch seconds.
    resets_at: float | None = None
    # This is plain text, without escape codes.
    screen: str = ""
    # The input box is on the screen, so no draft means that it is empty.
    has_input: bool = False
    failure: VendorError | None = None
    # It is False if Herdr gave no screen, which is not the same as a blank one.
    readable: bool = False

    @property
    def gist(self) -> str:
        """Return the screen without the spinners and timers that move while nothing happens."""
        return _ANIMATED.sub("", self.screen)


def _phrases(meaning: str, *general: str) -> str:
    """Join the phrases of all built-in kinds, since a command agent may wrap any of them."""
    known = (kind.screen.phrases.get(meaning) for kind in built_in_kinds() if kind.screen)
    return f"({'|'.join([*general, *filter(None, known)])})"


_GENERAL_DIALOGS = {
    "bypass": r"Bypass Permissions mode",
    "trust": r"Do you trust the|(Yes, I )?trust this (folder|repository|directory)",
    "permission": r"Allow (command|once|this)|Yes, and don.t ask again|approve (this|the)"
    r"|permission (request|required)",
    "login": r"Sign in with|Log in with|OAuth|Not logged in|Invalid API key"
    r"|authentication (required|failed)|enter (your )?(api key|password|token)",
    "payment": r"Quota exceeded|Add funds|Payment required|(Buy|Purchase|Add) (more )?credits"
    r"|Upgrade your plan",
    "consent": r"(Do you )?(accept|agree to) the \w*\s?terms|Updates to .*Terms",
}
# A phrase counts at the start of a line, after a bullet, a border or the number of a choice.
_DIALOGS = {
    kind: re.compile(rf"\W*(\d\.\s+)?{_phrases(kind, general)}", re.IGNORECASE)
    for kind, general in _GENERAL_DIALOGS.items()
}
_LIMIT_PHRASES = _phrases("limit", r"You.ve hit your ([\w-]+ ){0,2}limit|usage limit reached")
_LIMIT = re.compile(r"([^\w\s>]{1,3}\s*)?" + _LIMIT_PHRASES, re.IGNORECASE)
# The built-in CLIs tell a spent account from a busy server. Other programs may not.
_THROTTLED = re.compile(r"(API )?Error: 429|(Error: )?rate limit (reached|exceeded)", re.IGNORECASE)
_FAILURES = {
    Ending.CONTEXT_FULL: re.compile(r"\W*" + _phrases("context_full")),
    Ending.OVERLOAD: re.compile(r"\W*" + _phrases("overload")),
}
_RETRYING = re.compile(r"\W " + _phrases("retrying"))
_ANIMATED = re.compile(r"(?m)^[^\w\n]{1,2}|\b\d+[hms]\b|\s")
_CHOICE = re.compile(r"\s*[❯›>]\s+\d\.\s")
_KEY_HINT = re.compile(
    r"\b(enter (to )?(confirm|continue|select|submit)|esc to cancel)\b|[\[(]y(es)?/no?[\])]\W*$",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"\W*\d[.)]\s")
_YES_OR_NO = re.compile(r"\W*\d[.)]\s+(yes|no)\b", re.IGNORECASE)
_SPINNER = re.compile(_phrases("spinner"))
_FRAMES = ("───", "▔▔▔")
_HELD_BACK = re.compile(r"\s+(Send or clear your message to answer|You can answer in a moment)")
_SCROLLED = re.compile(r"─+ ↑ \d+ more")
# This recognises a placeholder in a terminal without styles, where it is not dim.
_PLACEHOLDER = re.compile(_phrases("placeholder"))
_ESCAPE = re.compile(r"\x1b(?:\[([0-?]*)[ -/]*([@-~])|\][^\x07\x1b]*(?:\x07|\x1b\\)?|[ -/]*[0-~]?)")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_RESET = re.compile(
    rf"(?:resets|try again)(?: at| on)? (?:(?P<month>{'|'.join(_MONTHS)})\w* (?P<day>\d\d?)\w*,? "
    r"(?:(?P<year>\d{4}),? )?(?:at )?)?(?P<hour>\d\d?)(?=:\d\d| ?[ap]m)(?::(?P<minute>\d\d))?"
    r" ?(?P<half>[ap]m)?(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)
_DIALOG_LINES = 15


def look(herdr: Herdr, pane_id: str, kind: str) -> ScreenReading:
    # Without a box to frame it, a long input line is only recognised in one piece.
    source = "visible" if kind_named(kind).screen else "recent_unwrapped"
    try:
        status = herdr.call("pane.get", pane_id=pane_id)["pane"]["agent_status"]
        # The screen is read last, so that it is as fresh as it can be when a key follows.
        answer = herdr.call(
            "pane.read", pane_id=pane_id, source=source, format="ansi", strip_ansi=False
        )
        screen = str(answer["read"]["text"])
    except HerdrError as error:
        is_gone = error.code == "pane_not_found"
        return ScreenReading(ScreenState.GONE if is_gone else ScreenState.UNKNOWN)
    except (KeyError, TypeError):
        return ScreenReading(ScreenState.UNKNOWN)
    return read_screen(screen, kind, status, time.time())


def read_screen(screen: str, kind: str, status: str, now: float) -> ScreenReading:
    """Classify a screen, which may contain escape codes. `status` is Herdr's view of the agent."""
    lines, typed = _unstyle(screen)
    if layout := kind_named(kind).screen:
        reading = _read_boxed(lines, typed, layout, now)
    else:
        reading = _read_plain(lines, typed, now)
    if "\x1b" not in screen and _PLACEHOLDER.fullmatch(reading.draft or ""):
        reading = replace(reading, draft=None)
    if status == "blocked" and reading.state not in (ScreenState.DIALOG, ScreenState.USAGE_LIMIT):
        # Herdr also reports `blocked` for prose about a question, and just after an answer.
        if reading.has_input:
            reading = replace(reading, state=ScreenState.UNKNOWN)
        else:
            reading = ScreenReading(ScreenState.DIALOG, _name_dialog(lines[-_DIALOG_LINES:]))
    elif status == "working" and reading.state is ScreenState.IDLE:
        reading = replace(reading, state=ScreenState.WORKING)
    return replace(reading, screen="\n".join(lines), readable=True)


def _unstyle(screen: str) -> tuple[list[str], list[str]]:
    """Return the lines without escape codes, and the same lines with dim text blanked out."""
    shown = typed = ""
    dim = inverse = on_cursor = False
    parts = _ESCAPE.split(screen.replace("\xa0", " ").replace("\t", " "))
    for index in range(0, len(parts), 3):
        if index and parts[index - 1] == "m":
            dim, inverse = _restyle(parts[index - 2], dim, inverse)
        if text := _CONTROL.sub("", parts[index]):
            if dim and on_cursor and text[0] != "\n":
                # A cursor drawn on a placeholder's first letter keeps that letter from being dim.
                typed = typed[:-1] + " "
            shown += text
            typed += re.sub(r".", " ", text) if dim else text
            on_cursor = inverse and len(text) == 1 and text != "\n"
    lines = [line.rstrip() for line in shown.rstrip().split("\n")]
    return lines, typed.split("\n")[: len(lines)]


def _restyle(parameters: str, dim: bool, inverse: bool) -> tuple[bool, bool]:
    codes = iter(parameters.split(";"))
    for code in codes:
        if code in ("38", "48", "58"):
            # A colour's own numbers are no styles.
            for _ in range(3 if next(codes, "") == "2" else 1):
                next(codes, "")
        dim = code == "2" or (dim and code not in ("", "0", "22"))
        inverse = code == "7" or (inverse and code not in ("", "0", "27"))
    return dim, inverse


def _read_boxed(
    lines: list[str], typed: list[str], layout: ScreenLayout, now: float
) -> ScreenReading:
    box = _find_box(lines, layout.prompt_marks)
    if box is None:
        return _read_question(lines, layout, now)
    top, bottom = box
    draft = "\n".join(line[2:].rstrip() for line in typed[top + 1 : bottom]).strip()
    if lines[top + 1].startswith("!"):
        draft = f"!{draft}"
    reading = ScreenReading(ScreenState.IDLE, draft=draft or None, has_input=True)
    above, footer = lines[:top], lines[bottom + 1 :]
    if [line.strip() for line in footer] == [layout.starting_footer]:
        return ScreenReading(ScreenState.UNKNOWN)
    if dialog := _dialog_above_box(above):
        return replace(reading, state=ScreenState.DIALOG, dialog=dialog)
    if _is_working(above, footer):
        retry = _RETRYING.match(latest := _last_unindented(above))
        failure = VendorError(Ending.OVERLOAD, _quote(latest)) if retry else None
        return replace(reading, state=ScreenState.WORKING, failure=failure)
    errors = layout.closing_errors(above)
    # A message queued at the limit hides the error, but the footer still tells.
    if any(map(_LIMIT.match, errors)) or any(
        line.startswith("  ⚠ Usage limit reached") for line in footer
    ):
        resets_at = _reset_time(errors + footer, now)
        return replace(reading, state=ScreenState.USAGE_LIMIT, resets_at=resets_at)
    for error in errors:
        for name in ("login", "payment"):
            if _DIALOGS[name].match(error):
                dialog = Dialog(name, _quote(error))
                return replace(reading, state=ScreenState.DIALOG, dialog=dialog)
        for ending, phrases in _FAILURES.items():
            if phrases.match(error):
                return replace(reading, failure=VendorError(ending, _quote(error)))
    return reading


def _find_box(lines: list[str], markers: str) -> tuple[int, int] | None:
    """Return the line numbers of the rules around the input box, if only a footer follows it."""
    rules = [number for number, line in enumerate(lines) if line.startswith("───")]
    if len(rules) < 2:
        return None
    top, bottom = rules[-2:]
    if not lines[top + 1].startswith(tuple(markers)) and not _SCROLLED.match(lines[top]):
        return None
    if any(line[:1].strip() or _CHOICE.match(line) for line in lines[bottom + 1 :]):
        return None
    return top, bottom


def _dialog_above_box(above: list[str]) -> Dialog | None:
    """Find a dialog above the box, where it shows if it opened while someone was typing."""
    unindented = [n for n, line in enumerate(above) if line[:1].strip() and line[0] != "╌"]
    # If every line is indented, the top of the frame may have scrolled out of a short pane.
    body = above[unindented[-1] :] if unindented else above
    if unindented and not body[0].startswith(_FRAMES):
        return None
    waits = any(map(_HELD_BACK.match, body)) or (unindented and any(map(_NUMBERED.match, body)))
    return _name_dialog(body) if waits else None


def _is_working(above: list[str], footer: list[str]) -> bool:
    if any(re.match(r"\s*[⏵⏸].*esc to interrupt", line) for line in footer):
        return True
    return bool(_SPINNER.match(_last_unindented(above)))


def _last_unindented(above: list[str]) -> str:
    # Messages that wait for the turn can stand below the spinner.
    unindented = [
        line for line in above if line[:1].strip() and not line.startswith("• Messages to")
    ]
    return unindented[-1] if unindented else ""


def _read_question(lines: list[str], layout: ScreenLayout, now: float) -> ScreenReading:
    """Read a screen with no input box: the agent is starting, in a viewer, or asking something."""
    last = [line for line in lines if line][-2:]
    starts = [number for number, line in enumerate(lines) if line.startswith(_FRAMES)]
    if not any(map(_KEY_HINT.search, last)) and not any(map(_CHOICE.match, lines[-6:])):
        return ScreenReading(ScreenState.UNKNOWN)
    if not (framed := bool(starts)):
        # A dialog without a frame starts after the last entry of the conversation.
        starts = [n for n, line in enumerate(lines) if re.match(r"[›•■] (?!\d\. )|\s+▸ ", line)]
    start = starts[-1] if starts else 0
    dialog = _name_dialog(lines[start:])
    # A limit may open a menu of ways to wait or pay.
    end = start if framed else start + len(list(takewhile(bool, lines[start:])))
    errors = layout.closing_errors(lines[:end])
    if dialog.kind in ("payment", "unknown") and any(map(_LIMIT.match, errors)):
        return ScreenReading(ScreenState.USAGE_LIMIT, resets_at=_reset_time(errors, now))
    return ScreenReading(ScreenState.DIALOG, dialog)


def _read_plain(lines: list[str], typed: list[str], now: float) -> ScreenReading:
    choices = list(takewhile(_NUMBERED.match, reversed(lines)))
    has_menu = len(choices) > 1 and any(map(_CHOICE.match, choices))
    has_input = f"{lines[-1]} ".startswith("> ") and not has_menu
    output = lines[:-1] if has_input else lines
    last = output[-1] if output else ""
    recent = [line for line in output[-_DIALOG_LINES:] if not line.startswith("> ")]
    draft = typed[-1][2:].strip() or None if has_input else None
    reading = ScreenReading(
        ScreenState.IDLE if has_input else ScreenState.UNKNOWN, draft=draft, has_input=has_input
    )

    dialog = _name_dialog(recent)
    offers_keys = has_menu or _KEY_HINT.search(last) or _YES_OR_NO.match(last)
    asks = last.endswith(("?", ":")) and _name_dialog([last]).kind != "unknown"
    if offers_keys or asks:
        return ScreenReading(ScreenState.DIALOG, dialog)
    closing = [line for line in output if line][-2:]
    if closing and "esc to interrupt" in closing[-1]:
        return replace(reading, state=ScreenState.WORKING)
    for number, line in enumerate(closing):
        answered = any(later.startswith("> ") for later in closing[number:])
        if (_LIMIT.match(line) or _THROTTLED.match(line)) and not answered:
            resets_at = _reset_time(closing, now)
            return replace(reading, state=ScreenState.USAGE_LIMIT, resets_at=resets_at)
    return reading


def _name_dialog(lines: list[str]) -> Dialog:
    for kind, phrases in _DIALOGS.items():
        for line in lines:
            if phrases.match(line):
                return Dialog(kind, _quote(line))
    worded = [line for line in lines if re.search(r"\w", line)]
    questions = [line for line in worded if line.endswith("?")]
    return Dialog("unknown", _quote((questions or worded or [""])[-1]))


def _quote(line: str) -> str:
    return re.sub(r"^\W+", "", line)[:200]


def _reset_time(lines: list[str], now: float) -> float | None:
    """Find when a limit resets. A time is local and the next such, unless it has a zone or date."""
    found = _RESET.search(" ".join(" ".join(lines).split()))
    if not found:
        return None
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "pm" else 0)
    with suppress(ValueError, KeyError, OSError):
        today = datetime.fromtimestamp(now, ZoneInfo(found["zone"]) if found["zone"] else None)
        reset = today.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
        if found["month"]:
            month = _MONTHS.index(found["month"].lower()) + 1
            year = int(found["year"] or today.year + (month < today.month))
            reset = reset.replace(year=year, month=month, day=int(found["day"]))
        elif reset + timedelta(minutes=1) <= today:
            reset += timedelta(days=1)
        return reset.timestamp()
    return None
