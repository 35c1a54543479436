"""The only code that types into an agent's pane.

Herdr's `agent.prompt` presses Enter 300 ms after the text, on whatever shows by then. So the paste
and the Enter are separate steps here, and each follows a look at the screen.
"""

import re
from collections import deque
from dataclasses import dataclass, replace

from orchestrator.agents.registry import kind_named
from orchestrator.herdr.client import Herdr, HerdrError, Unreachable
from orchestrator.herdr.screens import ScreenReading, ScreenState, look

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
    # This is when it reached the front of the queue.
    since: float | None = None
    pastes: int = 0
    pasted_at: float = 0
    unseen_pastes: int = 0
    enters: int = 0
    erasures: int = 0
    # Its last characters were on the screen this many times before it was pasted.
    echoes: int = 0


class Typist:
    """Types queued messages into a pane. Call `advance` a few times a second while `pending`."""

    def __init__(self, herdr: Herdr, kind: str) -> None:
        self._herdr = herdr
        self._kind = kind
        self._queue: deque[_Message] = deque()
        # Our text may be left in the box, and must not be submitted.
        self._leftover: _Message | None = None
        # This is the box's text and when it appeared. It is None after a key, or if it takes none.
        self._steady: tuple[str | None, float] | None = None
        self._refusal = ""
        self.delivered: list[str] = []
        self.trouble: str | None = None

    @property
    def pending(self) -> bool:
        return bool(self._queue)

    def queue(self, id: str, text: str) -> None:
        """Queue a message, unless its id is already queued or delivered."""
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
        reading = look(self._herdr, pane_id, self._kind)
        if self._queue and _was_submitted(self._queue[0], reading):
            self._finish(self._queue[0])
        steady_for = self._watch_box(reading, now)
        if steady_for >= _SETTLE_SECONDS:
            self._type(pane_id, reading, steady_for, now)
        self.trouble = self._find_trouble(reading, now)
        return reading

    def sees_a_persons_draft(self, reading: ScreenReading) -> bool:
        ours = filter(None, [self._leftover, *self._queue])
        return bool(reading.draft and not any(_copies(each, reading.draft) for each in ours))

    def _finish(self, message: _Message) -> None:
        if message is self._queue[0]:
            self._steady, self._refusal, self.trouble = None, "", None
        self._queue.remove(message)
        self.delivered.append(message.id)

    def _watch_box(self, reading: ScreenReading, now: float) -> float:
        if reading.state not in (ScreenState.IDLE, ScreenState.WORKING) or not reading.has_input:
            self._steady = None
            return 0
        if self._steady is None or self._steady[0] != reading.draft or now < self._steady[1]:
            self._steady = (reading.draft, now)
            message = self._queue[0] if self._queue else None
            fresh = message and message.pastes == message.unseen_pastes == 1
            if message and fresh and _copies(message, reading.draft or "") == 1:
                # A CLI may delay dialogs for a second after a paste, so an early Enter is safest.
                self._steady = (reading.draft, min(message.pasted_at, now))
        return now - self._steady[1]

    def _type(self, pane_id: str, reading: ScreenReading, steady_for: float, now: float) -> None:
        if self._leftover:
            self._erase(pane_id, self._leftover, reading.draft, steady_for)
        if self._leftover or not self._queue:
            return
        message = self._queue[0]
        if reading.draft is None:
            self._paste(pane_id, message, reading, steady_for, now)
        elif copies := _copies(message, reading.draft):
            message.unseen_pastes = 0
            if copies > 1:
                # A paste that seemed lost was only late.
                self._leftover = replace(message)
                message.pastes = message.enters = 0
            elif steady_for >= _backoff(_KEY_AGAIN_SECONDS, message.enters):
                message.enters += self._send(pane_id, keys=["Enter"])

    def _paste(
        self, pane_id: str, message: _Message, reading: ScreenReading, steady_for: float, now: float
    ) -> None:
        if message.unseen_pastes >= _MOST_UNSEEN_PASTES:
            return
        if steady_for >= _backoff(_PASTE_AGAIN_SECONDS, message.pastes) and self._send(
            pane_id, text=message.text
        ):
            message.pastes += 1
            message.pasted_at = now
            message.unseen_pastes += 1
            message.echoes = _echoes(message, reading)

    def _erase(self, pane_id: str, ours: _Message, draft: str | None, steady_for: float) -> None:
        if draft is None:
            # A paste that has not shown yet may still be on its way.
            if not ours.unseen_pastes or steady_for >= _PASTE_AGAIN_SECONDS:
                self._leftover = None
        elif _copies(ours, draft) and steady_for >= _backoff(_KEY_AGAIN_SECONDS, ours.erasures):
            folded = _FOLDED.match(_without_spaces(draft))
            length = len(draft) if folded else len(ours.text.expandtabs(4)) * ours.pastes
            ours.unseen_pastes = 0
            # Ctrl-C would be shorter, but it interrupts or quits if the box has emptied meanwhile.
            ours.erasures += self._send(pane_id, keys=["Backspace"] * length)

    def _send(self, pane_id: str, **what: object) -> bool:
        """Send text or keys to the pane. Return False only if they surely did not arrive."""
        self._steady, self._refusal = None, ""
        try:
            self._herdr.call("pane.send_input", pane_id=pane_id, **what)
        except HerdrError as error:
            self._refusal = str(error)
            return isinstance(error, Unreachable)
        return True

    def _find_trouble(self, reading: ScreenReading, now: float) -> str | None:
        if not self._queue:
            return None
        message = self._queue[0]
        if message.since is None:
            message.since = now
        if reading.state is not ScreenState.GONE and now - message.since < _TROUBLE_SECONDS:
            return None
        return f"message {message.id} is not delivered: {self._obstacle(message, reading)}"

    def _obstacle(self, message: _Message, reading: ScreenReading) -> str:
        if reading.state is ScreenState.GONE:
            return "the pane is gone"
        if reading.dialog:
            return f"the pane shows a dialog ({reading.dialog.kind}): {reading.dialog.line}"
        if reading.state is ScreenState.USAGE_LIMIT:
            return "the agent is at its usage limit"
        if not reading.has_input:
            return "the pane shows no input box" if reading.readable else "the pane cannot be read"
        if reading.state is ScreenState.UNKNOWN:
            return "Herdr reports the pane as blocked"
        if reading.draft and self._leftover and _copies(self._leftover, reading.draft):
            return "earlier text of ours cannot be erased from the input box"
        if reading.draft and not _copies(message, reading.draft):
            return "the input box holds someone's draft"
        if self._refusal:
            return self._refusal
        if message.enters:
            return "it is typed, but the agent does not take Enter"
        return "the input box has not shown it yet"


def _as_plain_text(text: str, kind: str) -> str:
    text = _CONTROL.sub("\ufffd", re.sub(r"\r\n?", "\n", text)).strip() or "(empty message)"
    if layout := kind_named(kind).screen:
        if text[0] in layout.special_first:
            text = f"Message: {text}"
        if any(mark in text.split()[-1] for mark in layout.special_last):
            text += " "
    return text


def _backoff(first: float, tries: int) -> float:
    return min(first * 2.0 ** min(tries - 1, 10), _LONGEST_WAIT_SECONDS) if tries else 0


def _without_spaces(text: str) -> str:
    """Remove all white space, because an input box wraps and indents text in its own way."""
    return re.sub(r"[\s↵]+", "", text)


def _copies(message: _Message, draft: str) -> int:
    """Count the copies of the message in the box. Return 0 if it holds anything else."""
    if not message.pastes:
        return 0
    shown, text = _without_spaces(draft), _without_spaces(message.text)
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


def _echoes(message: _Message, reading: ScreenReading) -> int:
    return _without_spaces(reading.screen).count(_without_spaces(message.text)[-_TAIL_CHARS:])


def _was_submitted(message: _Message, reading: ScreenReading) -> bool:
    if not message.pastes or reading.draft:
        return False
    if message.enters:
        return reading.has_input or reading.state in (ScreenState.WORKING, ScreenState.USAGE_LIMIT)
    # A person may have pressed Enter before we did. A few words could turn up by chance, though.
    distinctive = len(message.text) >= _TAIL_CHARS or not message.unseen_pastes
    return reading.has_input and distinctive and _echoes(message, reading) > message.echoes
