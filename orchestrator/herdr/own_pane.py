"""The pane that a lead or a deputy runs in: its sidebar entry, and what is pasted into it."""

import hashlib
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import anyio

from handoff.secrets import redact
from orchestrator.herdr import hint
from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.herdr.panes import locate, own_pane
from orchestrator.herdr.peers.leadership import is_lead_notice
from orchestrator.herdr.peers.paste import Dropped, PasteReader, listening, without_signals
from orchestrator.lead.log import log
from orchestrator.mail.spool import Spool
from orchestrator.model import wire
from orchestrator.model.attempts import Pane
from orchestrator.model.mail import LEAD

_TERMINAL = 0
_NAME = "swarmlead"
_ACTIVITIES = {"leading": "working", "needs you": "blocked"}


class OwnPane:
    def __init__(self, herdr: Herdr, pane: Pane, agent: str = _NAME) -> None:
        """`agent` is what Herdr takes this process for, which is the hint's kind if it has one."""
        self.herdr, self.pane, self._agent = herdr, pane, agent
        self.address = wire.address_of(pane.id)
        # It keeps all its addresses, because herdr-peers' record may still hold an earlier one.
        self.addresses = frozenset({self.address})

    def find(self) -> str:
        """Return the pane's current id, which changes when the pane is moved."""
        pane_id = locate(self.herdr, self.pane) or self.pane.id
        self.address = wire.address_of(pane_id)
        self.addresses |= {self.address}
        return pane_id

    def shows(self, state: str, progress: str) -> bool:
        """Return whether the sidebar says this. Herdr ignores some reports without an error."""
        shown = self.herdr.call("pane.get", pane_id=self.find())["pane"]
        return bool(shown.get("display_agent") == _label(state, progress))

    def show(self, state: str, progress: str = "") -> None:
        # Only its own integration may report a built-in agent's state.
        if self._agent == _NAME:
            self._report("pane.report_agent", state=_ACTIVITIES.get(state, "idle"))
        # Of all metadata, the default sidebar shows only `display_agent`.
        self._report("pane.report_metadata", display_agent=_label(state, progress))

    def withdraw(self) -> None:
        if self._agent == _NAME:
            self._report("pane.release_agent")

    def _report(self, method: str, **news: str) -> None:
        about = {"pane_id": self.find(), "source": _NAME, "agent": self._agent}
        self.herdr.call(method, **about, **news, seq=time.time_ns())

    async def listen(self, spool: Spool, intercept: Callable[[wire.Classified], bool]) -> None:
        """Pass pasted messages to whoever leads, unless `intercept` takes them."""
        with without_signals(_TERMINAL):
            await self._read_pastes(spool, intercept)

    async def _read_pastes(
        self, spool: Spool, intercept: Callable[[wire.Classified], bool]
    ) -> None:
        pastes = PasteReader(on_ctrl_c=lambda: os.killpg(os.getpgrp(), signal.SIGINT))
        while data := await _next_input():
            for text in pastes.feed(data):
                if isinstance(text, Dropped):
                    log("dropped a paste", reason=text.reason)
                    continue
                scope = wire.scope_of(os.environ)
                message = wire.classify(text, me=self.address, scope=scope, env=os.environ, seen=())
                if not message.body.strip() or message.sender is None:
                    log("dropped a paste", rule=message.rule, reason=message.reason)
                elif not intercept(message) and not is_lead_notice(message):
                    await anyio.to_thread.run_sync(self._post, spool, message)

    def _post(self, spool: Spool, message: wire.Classified) -> None:
        # The same message gets the same id, so that the journal applies a repeat only once.
        identity = message.id or f"{message.reply_to} {message.sender} {message.body}"
        try:
            spool.post(
                message.kind or "notice",
                id=hashlib.sha256(identity.encode()).hexdigest()[:16],
                sender=message.sender,
                to=None if message.reply_to else LEAD,
                reply_to=message.reply_to,
                text=redact(message.body, os.environ),
                peer_id=message.id,
                pasted_at=self.address,
            )
        except OSError as error:
            log("dropped a paste", reason=str(error))


@contextmanager
def entered() -> Iterator[OwnPane | None]:
    """Yield this process's pane, ready for pastes, or None if Herdr is absent or silent."""
    # Children must not pass for agents.
    agent = hint.KIND if os.environ.pop(hint.VARIABLE, None) == hint.KIND else _NAME
    herdr, own = Herdr.from_env(os.environ), None
    if herdr and hint.in_a_pane():
        with suppress(HerdrError):
            own = OwnPane(herdr, own_pane(herdr, os.environ), agent)
    if own is None:
        yield None
        return
    with listening(_TERMINAL):
        try:
            with suppress(HerdrError):
                own.show("standing by")
            yield own
        finally:
            with suppress(HerdrError):
                own.withdraw()


def _label(state: str, progress: str) -> str:
    return " ".join(filter(None, [_NAME, progress, state]))


async def _next_input() -> bytes:
    await anyio.wait_readable(_TERMINAL)
    try:
        return os.read(_TERMINAL, 1 << 16)
    except OSError:
        return b""
