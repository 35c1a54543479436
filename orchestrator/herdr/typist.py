"""The only code that types into an agent's pane.

Herdr's `agent.prompt` presses Enter 300 ms after the text, on whatever shows by then. So the paste
and the Enter are separate steps here, and each follows a look at the screen.
"""

import re
from collections import deque
from dataclasses import dataclass, replace

from orchestrator.herdr.client import Herdr, HerdrError, Unreachable
from orchestrator.herdr.screens import BOXED_KINDS, ScreenReading, ScreenState, look

# How long the box must stay the same before a key follows. A CLI that is starting, a paste that is
# still arriving and a person who is typing all change it.
_SETTLE_SECONDS = 0.2
_KEY_AGAIN_SECONDS = 2
_PASTE_AGAIN_SECONDS = 10
_LONGEST_WAIT_SECONDS = 60
# A program that never shows our text may be taking it all the same.
_MOST_UNSEEN_PASTES = 3
_TROUBLE_SECONDS = 30

# These would act as keys, or end the paste early.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_FOLDED = re.compile(r"\[Pasted(?:text#\d+(?:\+(\d+)lines?)?|Content(\d+)chars)\](?:#\d+)?")
_TAIL_CHARS = 40


@dataclass
class _Message:
    id: str
    text: str
    # When it came first in line.
    since: float | None = None
    pastes: int = 0
    pasted_at: float = 0
    unseen_pastes: int = 0
    enters: int = 0
    erasures: int = 0
    # How often its end stood on the screen before it was pasted.
    echoes: int = 0


class Typist:
    """Call `advance` a few times a second while `pending`. `now` is any clock, in seconds."""

    def __init__(self, herdr: Herdr, kind: str) -> None:
        self._herdr = herdr
        self._kind = kind
        self._queue: deque[_Message] = deque()
        # Text of ours that may be in the box and must not be submitted.
        self._leftover: _Message | None = None
        # What the box has held since when; None while it takes no keys, and after each key.
        self._steady: tuple[str | None, float] | None = None
        self._refusal = ""
        self.delivered: list[str] = []
        self.trouble: str | None = None

    @property
    def pending(self) -> bool:
        return bool(self._queue)

    def queue(self, id: str, text: str) -> None:
        """An id that is already queued or delivered is ignored."""
        if id in self.delivered or any(message.id == id for message in self._queue):
            return
        self._queue.append(_Message(id, _as_plain_text(text, self._kind)))

    def acknowledge(self, id: str) -> None:
        for message in self._queue:
            if message.id == id:
                if message.pastes:
                    self._leftover = message
                self._finish(message)
                return

    def advance(self, pane_id: str, now: float) -> ScreenReading:
        sight = look(self._herdr, pane_id, self._kind)
        if self._queue and _was_submitted(self._queue[0], sight):
            self._finish(self._queue[0])
        steady_for = self._watch_box(sight, now)
        if steady_for >= _SETTLE_SECONDS:
            self._type(pane_id, sight, steady_for, now)
        self.trouble = self._find_trouble(sight, now)
        return sight

    def sees_a_persons_draft(self, sight: ScreenReading) -> bool:
        ours = filter(None, [self._leftover, *self._queue])
        return bool(sight.draft and not any(_copies(each, sight.draft) for each in ours))

    def _finish(self, message: _Message) -> None:
        if message is self._queue[0]:
            self._steady, self._refusal, self.trouble = None, "", None
        self._queue.remove(message)
        self.delivered.append(message.id)

    def _watch_box(self, sight: ScreenReading, now: float) -> float:
        if sight.state not in (ScreenState.IDLE, ScreenState.WORKING) or not sight.has_input:
            self._steady = None
            return 0
        if self._steady is None or self._steady[0] != sight.draft or now < self._steady[1]:
            self._steady = (sight.draft, now)
            message = self._queue[0] if self._queue else None
            fresh = message and message.pastes == message.unseen_pastes == 1
            if message and fresh and _copies(message, sight.draft or "") == 1:
                # Codex holds a dialog back for a second after a paste, so Enter is safest early.
                self._steady = (sight.draft, min(message.pasted_at, now))
        return now - self._steady[1]

    def _type(self, pane_id: str, sight: ScreenReading, steady_for: float, now: float) -> None:
        if self._leftover:
            self._take_back(pane_id, self._leftover, sight.draft, steady_for)
        if self._leftover or not self._queue:
            return
        message = self._queue[0]
        if sight.draft is None:
            self._paste(pane_id, message, sight, steady_for, now)
        elif copies := _copies(message, sight.draft):
            message.unseen_pastes = 0
            if copies > 1:
                # A paste that seemed lost was only late.
                self._leftover = replace(message)
                message.pastes = message.enters = 0
            elif steady_for >= _wait(_KEY_AGAIN_SECONDS, message.enters):
                message.enters += self._send(pane_id, keys=["Enter"])

    def _paste(
        self, pane_id: str, message: _Message, sight: ScreenReading, steady_for: float, now: float
    ) -> None:
        if message.unseen_pastes >= _MOST_UNSEEN_PASTES:
            return
        if steady_for >= _wait(_PASTE_AGAIN_SECONDS, message.pastes) and self._send(
            pane_id, text=message.text
        ):
            message.pastes += 1
            message.pasted_at = now
            message.unseen_pastes += 1
            message.echoes = _echoes(message, sight)

    def _take_back(
        self, pane_id: str, ours: _Message, draft: str | None, steady_for: float
    ) -> None:
        if draft is None:
            # A paste that has not shown yet may still be on its way.
            if not ours.unseen_pastes or steady_for >= _PASTE_AGAIN_SECONDS:
                self._leftover = None
        elif _copies(ours, draft) and steady_for >= _wait(_KEY_AGAIN_SECONDS, ours.erasures):
            folded = _FOLDED.match(_squeeze(draft))
            length = len(draft) if folded else len(ours.text.expandtabs(4)) * ours.pastes
            ours.unseen_pastes = 0
            # Ctrl-C would be shorter, but it interrupts or quits if the box has emptied meanwhile.
            ours.erasures += self._send(pane_id, keys=["Backspace"] * length)

    def _send(self, pane_id: str, **what: object) -> bool:
        """Whether it may have been typed."""
        self._steady, self._refusal = None, ""
        try:
            self._herdr.call("pane.send_input", pane_id=pane_id, **what)
        except HerdrError as error:
            self._refusal = str(error)
            return isinstance(error, Unreachable)
        return True

    def _find_trouble(self, sight: ScreenReading, now: float) -> str | None:
        if not self._queue:
            return None
        message = self._queue[0]
        if message.since is None:
            message.since = now
        if sight.state is not ScreenState.GONE and now - message.since < _TROUBLE_SECONDS:
            return None
        return f"message {message.id} is not delivered: {self._obstacle(message, sight)}"

    def _obstacle(self, message: _Message, sight: ScreenReading) -> str:
        if sight.state is ScreenState.GONE:
            return "the pane is gone"
        if sight.dialog:
            return f"the pane shows a dialog ({sight.dialog.kind}): {sight.dialog.line}"
        if sight.state is ScreenState.USAGE_LIMIT:
            return "the agent is at its usage limit"
        if not sight.has_input:
            return "the pane shows no input box" if sight.readable else "the pane cannot be read"
        if sight.state is ScreenState.UNKNOWN:
            return "Herdr reports the pane as blocked"
        if sight.draft and self._leftover and _copies(self._leftover, sight.draft):
            return "earlier text of ours cannot be erased from the input box"
        if sight.draft and not _copies(message, sight.draft):
            return "the input box holds someone's draft"
        if self._refusal:
            return self._refusal
        if message.enters:
            return "it is typed, but the agent does not take Enter"
        return "the input box has not shown it yet"


def _as_plain_text(text: str, kind: str) -> str:
    text = _CONTROL.sub("\ufffd", re.sub(r"\r\n?", "\n", text)).strip() or "(empty message)"
    if kind in BOXED_KINDS:
        # At the start, `!` runs a shell command unasked and `/` one of the CLI's own.
        if text[0] in "!/#&?":
            text = f"Message: {text}"
        # At the end, a mention opens a menu that takes the Enter, and a backslash escapes it.
        if re.search(r"[@$/:#\\]", text.split()[-1]):
            text += " "
    return text


def _wait(first: float, tries: int) -> float:
    return min(first * 2.0 ** min(tries - 1, 10), _LONGEST_WAIT_SECONDS) if tries else 0


def _squeeze(text: str) -> str:
    """A box wraps and indents as it likes."""
    return re.sub(r"[\s↵]+", "", text)


def _copies(message: _Message, draft: str) -> int:
    """How many times the box holds the message, or 0 if it holds anything else."""
    if not message.pastes:
        return 0
    shown, text = _squeeze(draft), _squeeze(message.text)
    if not shown:
        return 0
    if shown == text * (count := len(shown) // max(len(text), 1)):
        return count
    if not _FOLDED.sub("", shown):
        folds = _FOLDED.findall(shown)
        sizes = (message.text.count("\n"), len(message.text))
        fit = (int(chars) == sizes[1] if chars else int(n or 0) == sizes[0] for n, chars in folds)
        return len(folds) if all(fit) else 0
    # A box that is too low shows only the end, which may hide earlier pastes.
    return message.pastes if "\n" in draft and (text * message.pastes).endswith(shown) else 0


def _echoes(message: _Message, sight: ScreenReading) -> int:
    return _squeeze(sight.screen).count(_squeeze(message.text)[-_TAIL_CHARS:])


def _was_submitted(message: _Message, sight: ScreenReading) -> bool:
    if not message.pastes or sight.draft:
        return False
    if message.enters:
        return sight.has_input or sight.state in (ScreenState.WORKING, ScreenState.USAGE_LIMIT)
    # A person may have pressed Enter before we did. A few words could turn up by chance, though.
    telling = len(message.text) >= _TAIL_CHARS or not message.unseen_pastes
    return sight.has_input and telling and _echoes(message, sight) > message.echoes
