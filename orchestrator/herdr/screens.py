"""What an agent's pane shows: a turn, an input box, a dialog or a usage limit.

Layout decides, and phrases only name what layout found. Both CLIs indent whatever the model, a
tool or a message says, and put a question in place of their input box or, framed, above it.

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
    # permission, bypass, login, consent, trust, payment or unknown.
    kind: str
    line: str


@dataclass(frozen=True)
class Failure:
    """The vendor's error that ended the turn, or that the turn is still retrying."""

    ending: Ending
    line: str


@dataclass(frozen=True)
class ScreenReading:
    state: ScreenState
    dialog: Dialog | None = None
    draft: str | None = None
    # Epoch seconds.
    resets_at: float | None = None
    # Plain text, free of escapes.
    screen: str = ""
    # The input box is on the screen, so no draft means that it is empty.
    has_input: bool = False
    failure: Failure | None = None
    # False if Herdr gave no screen, which is not the same as a blank one.
    readable: bool = False

    @property
    def gist(self) -> str:
        """The screen without the spinners and timers that move while nothing happens."""
        return _ANIMATED.sub("", self.screen)


_MARKERS = {"claude": "❯!", "codex": "›!"}
BOXED_KINDS = frozenset(_MARKERS)

_DIALOG_PHRASES = {
    "bypass": r"(WARNING: .*)?Bypass Permissions mode|Yes, I accept|Enable full access",
    "trust": r"Do you trust the|(Quick safety check: )?Is this a project you created"
    r"|(Yes, I )?trust this (folder|repository|directory)|(Yes, )?allow Codex to work in",
    "permission": r"Do you want to (proceed|make this edit|create|overwrite|run|allow)"
    r"|Would you like to (run|make|apply|grant)|Allow (command|once|this)|Yes, and don.t ask again"
    r"|approve (this|the)|permission (request|required)",
    "login": r"Select login method|Sign in with|Log in with|Paste (the )?code here|OAuth"
    r"|Please run /login|Not logged in|Invalid API key|Provide your own API key"
    r"|authentication (required|failed)|enter (your )?(api key|password|token)"
    r"|(API Error:|unexpected status) 40[13]\b|Your access token could not be refreshed",
    "payment": r"(Your )?credit balance (is )?too low|Quota exceeded|Add funds|Payment required"
    r"|(Buy|Purchase|Add) (more )?credits|Upgrade your plan|(Switch to|Enable) extra usage"
    r"|You.ve spent \$|(API Error:|unexpected status) 402\b|(You.re|Your \w+ is) out of credits",
    "consent": r"Do you want to use this API key|(Do you )?(accept|agree to) the \w*\s?terms"
    r"|Updates to .*Terms|New MCP servers? found|Allow external .* imports|Hooks need review",
}
# A phrase counts at the start of a line, after a bullet, a border or the number of a choice.
_DIALOGS = {
    kind: re.compile(rf"\W*(\d\.\s+)?({phrases})", re.IGNORECASE)
    for kind, phrases in _DIALOG_PHRASES.items()
}
_LIMIT = re.compile(
    r"([^\w\s>]{1,3}\s*)?(You.ve hit your ([\w-]+ ){0,2}limit|(Claude )?usage limit reached"
    r"|[\w-]+ limit reached . resets)",
    re.IGNORECASE,
)
# The built-in CLIs tell a spent account from a busy server. Other programs may not.
_THROTTLED = re.compile(r"(API )?Error: 429|(Error: )?rate limit (reached|exceeded)", re.IGNORECASE)
_FAILURES = {
    Ending.CONTEXT_FULL: re.compile(
        r"\W*(Context limit reached|Prompt is too long|Codex ran out of room)"
    ),
    Ending.OVERLOAD: re.compile(
        r"\W*((API Error:|unexpected status|exceeded retry limit, last status:) (429|5\d\d)\b"
        r"|API Error: (Server is temporarily limiting|Connection |Unable to connect)"
        r"|Selected model is at capacity|stream disconnected before completion)"
    ),
}
_RETRYING = re.compile(r"\W (.* [Rr]etrying in |Reconnecting)")
_ANIMATED = re.compile(r"(?m)^[^\w\n]{1,2}|\b\d+[hms]\b|\s")
_CHOICE = re.compile(r"\s*[❯›>]\s+\d\.\s")
_KEY_HINT = re.compile(
    r"\b(enter (to )?(confirm|continue|select|submit)|esc to cancel)\b|[\[(]y(es)?/no?[\])]\W*$",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"\W*\d[.)]\s")
_YES_OR_NO = re.compile(r"\W*\d[.)]\s+(yes|no)\b", re.IGNORECASE)
_SPINNER = re.compile(
    r"[*·✢✳✶✻✽] (\S.*…(\s+\(.*)?$|Waiting for \d+ background|.*[Rr]etrying in )"
    r"|[•◦] .*\((\d+[hms] ?)+ •"
)
_FRAMES = ("───", "▔▔▔")
_HELD_BACK = re.compile(r"\s+(Send or clear your message to answer|You can answer in a moment)")
_SCROLLED = re.compile(r"─+ ↑ \d+ more")
# For a terminal without styles, where a placeholder is not dim.
_PLACEHOLDER = re.compile(
    r'Try ".*"|Press up to edit queued messages|Send a message to try again'
    r"|Once fixed, send a message|Ask Codex to do anything"
)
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
    source = "visible" if kind in BOXED_KINDS else "recent_unwrapped"
    try:
        status = herdr.call("pane.get", pane_id=pane_id)["pane"]["agent_status"]
        # Read last, so that the screen is as fresh as it can be when a key follows.
        answer = herdr.call(
            "pane.read", pane_id=pane_id, source=source, format="ansi", strip_ansi=False
        )
        screen = str(answer["read"]["text"])
    except HerdrError as error:
        return ScreenReading(
            ScreenState.GONE if error.code == "pane_not_found" else ScreenState.UNKNOWN
        )
    except (KeyError, TypeError):
        return ScreenReading(ScreenState.UNKNOWN)
    return read_screen(screen, kind, status, time.time())


def read_screen(screen: str, kind: str, status: str, now: float) -> ScreenReading:
    """`screen` may carry styles. `status` is Herdr's, and `now` dates a reset time."""
    lines, typed = _unstyle(screen)
    if kind in BOXED_KINDS:
        sight = _read_boxed(lines, typed, kind, now)
    else:
        sight = _read_plain(lines, typed, now)
    if "\x1b" not in screen and _PLACEHOLDER.fullmatch(sight.draft or ""):
        sight = replace(sight, draft=None)
    if status == "blocked" and sight.state not in (ScreenState.DIALOG, ScreenState.USAGE_LIMIT):
        # Herdr also says so of prose about a question, and for a moment after an answer.
        if sight.has_input:
            sight = replace(sight, state=ScreenState.UNKNOWN)
        else:
            sight = ScreenReading(ScreenState.DIALOG, _name_dialog(lines[-_DIALOG_LINES:]))
    elif status == "working" and sight.state is ScreenState.IDLE:
        sight = replace(sight, state=ScreenState.WORKING)
    return replace(sight, screen="\n".join(lines), readable=True)


def _unstyle(screen: str) -> tuple[list[str], list[str]]:
    """The lines as they show, and again with spaces for whatever is dim."""
    shown = typed = ""
    dim = inverse = on_cursor = False
    parts = _ESCAPE.split(screen.replace("\xa0", " ").replace("\t", " "))
    for index in range(0, len(parts), 3):
        if index and parts[index - 1] == "m":
            dim, inverse = _restyle(parts[index - 2], dim, inverse)
        if text := _CONTROL.sub("", parts[index]):
            if dim and on_cursor and text[0] != "\n":
                # Claude Code draws its cursor on a placeholder's first letter, which is not dim.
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


def _read_boxed(lines: list[str], typed: list[str], kind: str, now: float) -> ScreenReading:
    box = _find_box(lines, _MARKERS[kind])
    if box is None:
        return _read_question(lines, kind, now)
    top, bottom = box
    draft = "\n".join(line[2:].rstrip() for line in typed[top + 1 : bottom]).strip()
    if lines[top + 1].startswith("!"):
        draft = f"!{draft}"
    sight = ScreenReading(ScreenState.IDLE, draft=draft or None, has_input=True)
    above, footer = lines[:top], lines[bottom + 1 :]
    # Codex offers a bare box while it starts, and may yet put its trust dialog there.
    if kind == "codex" and [line.strip() for line in footer] == ["? for shortcuts"]:
        return ScreenReading(ScreenState.UNKNOWN)
    if dialog := _dialog_above_box(above):
        return replace(sight, state=ScreenState.DIALOG, dialog=dialog)
    if _is_working(above, footer):
        retry = _RETRYING.match(head := _last_head(above))
        failure = Failure(Ending.OVERLOAD, _quote(head)) if retry else None
        return replace(sight, state=ScreenState.WORKING, failure=failure)
    errors = _closing_errors(above, kind)
    # A message queued at the limit hides the error, but the footer still tells.
    if any(map(_LIMIT.match, errors)) or any(
        line.startswith("  ⚠ Usage limit reached") for line in footer
    ):
        return replace(
            sight, state=ScreenState.USAGE_LIMIT, resets_at=_reset_time(errors + footer, now)
        )
    for error in errors:
        for name in ("login", "payment"):
            if _DIALOGS[name].match(error):
                return replace(sight, state=ScreenState.DIALOG, dialog=Dialog(name, _quote(error)))
        for ending, phrases in _FAILURES.items():
            if phrases.match(error):
                return replace(sight, failure=Failure(ending, _quote(error)))
    return sight


def _find_box(lines: list[str], markers: str) -> tuple[int, int] | None:
    """The rules above and below the input, if only a footer follows."""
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
    """Claude Code keeps the box below a dialog that came while something was being typed."""
    heads = [n for n, line in enumerate(above) if line[:1].strip() and not line.startswith("╌")]
    # With no head at all, the frame may have left a low pane.
    body = above[heads[-1] :] if heads else above
    if heads and not body[0].startswith(_FRAMES):
        return None
    waits = any(map(_HELD_BACK.match, body)) or (heads and any(map(_NUMBERED.match, body)))
    return _name_dialog(body) if waits else None


def _is_working(above: list[str], footer: list[str]) -> bool:
    if any(re.match(r"\s*[⏵⏸].*esc to interrupt", line) for line in footer):
        return True
    return bool(_SPINNER.match(_last_head(above)))


def _last_head(above: list[str]) -> str:
    # Messages that wait for the turn can stand below the spinner.
    heads = [line for line in above if line[:1].strip() and not line.startswith("• Messages to")]
    return heads[-1] if heads else ""


def _closing_errors(above: list[str], kind: str) -> list[str]:
    """What the CLI itself said after the last reply or tool call, each on one line."""
    if kind == "codex":
        # It wraps an error without indenting, and prints messages that were queued below it.
        entries = re.split(r"(?m)^(?=[›•■] | {4}▸ )", "\n".join(above))
        last = next((entry for entry in reversed(entries) if not entry.startswith("› ")), "")
        return [" ".join(re.split(r"\n\s", last)[0].split())] if last.startswith("■ ") else []
    errors: list[str] = []
    rest = ""
    for line in reversed(above):
        if line.startswith(("∷ ", "  ⎿ ")):
            errors.insert(0, f"{line.strip()} {rest}".strip())
            rest = ""
            if line.startswith(" "):
                break
        elif line[:1].strip():
            # That includes the summary of a turn, which follows a reply and never an error.
            break
        else:
            # Hints are set flush right, far from the margin of a wrapped line.
            rest = f"{line.strip()} {rest}" if line[:8].strip() else ""
    return errors


def _read_question(lines: list[str], kind: str, now: float) -> ScreenReading:
    """A built-in CLI without its box is starting, showing a viewer, or asking something."""
    last = [line for line in lines if line][-2:]
    starts = [number for number, line in enumerate(lines) if line.startswith(_FRAMES)]
    if not any(map(_KEY_HINT.search, last)) and not any(map(_CHOICE.match, lines[-6:])):
        return ScreenReading(ScreenState.UNKNOWN)
    if not (framed := bool(starts)):
        # Codex draws no frame, so its dialog starts after the last entry of the conversation.
        starts = [n for n, line in enumerate(lines) if re.match(r"[›•■] (?!\d\. )|\s+▸ ", line)]
    start = starts[-1] if starts else 0
    dialog = _name_dialog(lines[start:])
    # A limit may open a menu of ways to wait or pay.
    end = start if framed else start + len(list(takewhile(bool, lines[start:])))
    errors = _closing_errors(lines[:end], kind)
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
    sight = ScreenReading(
        ScreenState.IDLE if has_input else ScreenState.UNKNOWN, draft=draft, has_input=has_input
    )

    dialog = _name_dialog(recent)
    offers_keys = has_menu or _KEY_HINT.search(last) or _YES_OR_NO.match(last)
    asks = last.endswith(("?", ":")) and _name_dialog([last]).kind != "unknown"
    if offers_keys or asks:
        return ScreenReading(ScreenState.DIALOG, dialog)
    closing = [line for line in output if line][-2:]
    if closing and "esc to interrupt" in closing[-1]:
        return replace(sight, state=ScreenState.WORKING)
    for number, line in enumerate(closing):
        answered = any(later.startswith("> ") for later in closing[number:])
        if (_LIMIT.match(line) or _THROTTLED.match(line)) and not answered:
            return replace(
                sight, state=ScreenState.USAGE_LIMIT, resets_at=_reset_time(closing, now)
            )
    return sight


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
    """A time without a zone is local, and one without a date is the next such time."""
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
