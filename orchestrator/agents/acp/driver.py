"""Leads an ACP agent through one attempt: its session, its turns and its ending."""

import asyncio
import os
import re
from pathlib import Path

from acp import PROTOCOL_VERSION, RequestError, schema
from pydantic import ValidationError

from orchestrator.agents.acp import replies
from orchestrator.agents.acp.client import AcpClient, Turn
from orchestrator.agents.acp.connection import Connection
from orchestrator.agents.acp.sandbox import AcpSandbox, Places
from orchestrator.agents.closing_answer import ask_for_answer, closing_answer
from orchestrator.agents.driver import AgentCommand, AgentSetup
from orchestrator.agents.failures import CannotStart, Outcome
from orchestrator.agents.fields import Json, table
from orchestrator.agents.json_driver import (
    BACKGROUND_PATIENCE,
    HAS_ENDED,
    LONGEST_WAIT,
    REFUSAL,
    STILL_RUNNING,
)
from orchestrator.model.attempts import Ending
from orchestrator.system.sandbox.places import caches, credentials, expanded

_Opened = schema.NewSessionResponse | schema.LoadSessionResponse | schema.ResumeSessionResponse
_STOPS = {
    "end_turn": Outcome(Ending.DONE),
    "cancelled": Outcome(Ending.STOPPED),
    "max_tokens": Outcome(Ending.CONTEXT_FULL, "it has run out of tokens"),
    "max_turn_requests": Outcome(Ending.CRASH, "it has made too many requests, or is in a loop"),
    "refusal": Outcome(Ending.CRASH, "its model refuses to go on"),
}
_USUAL_PLACES = (
    "$HOME/.",
    *(f"$XDG_{name}_HOME/" for name in ("CONFIG", "DATA", "STATE", "CACHE")),
)
# These only start the agent, so their folders are not its login.
_LAUNCHER = re.compile(
    r"(uvx?|pipx?|python|poetry|pdm|hatch|pipenv|pixi|conda|(micro)?mamba|node|npm|npx|pnpm|pnpx"
    r"|yarn|corepack|bunx?|deno|tsx|volta|fnm|docker|podman|nerdctl|cargo|go|java|jbang|dotnet|ruby"
    r"|bundle|mise|asdf|nix|direnv|flatpak|snap|env|sudo|ssh|git|make|just|(ba|z|fi)?sh)[\d.]*"
)
_STILL_THERE = "If your task is finished, reply with the word `done` alone. If not, go on with it."
_MOST_DENIED_TURNS = _MOST_CHECKS = 20
# An error's words may differ each time, as when they hold the id of a request.
_MOST_UNANSWERED = 3
# These are seconds of silence: before a session opens, and in a retry.
_START_PATIENCE, _RETRY_PATIENCE = 180, 120


class AcpDriver(AcpClient):
    # These hold for an agent that nothing is known about.
    uses_our_shell = False
    reports_errors_as_text = ends_turn_on_denial = True
    # No code and no record tells its errors from its model's words.
    has_only_words = True

    def __init__(self, setup: AgentSetup) -> None:
        super().__init__(setup)
        self._session = ""
        self._has_answered = self._interrupted = self._is_hurried = False
        self._notices: dict[str, str] = {}
        self._news, self._quiet = asyncio.Event(), 0.0
        self._denied_turns = self._checks = self._waits = 0
        self._was_asked_again = False

    def launch(self, brief: str) -> AgentCommand:
        self.signals.cannot_resume = self.setup.resume is not None
        self._sandbox = AcpSandbox(self.setup, self._places())
        if names := self._loaded_anyway(self._sandbox.exposed):
            problem = f"it would load the repository's {', '.join(names)}, which may run programs"
            remedy = "only a sandbox with Linux's user namespaces can hide that from it"
            raise CannotStart(Ending.PROGRAM, f"{problem}; {remedy}")
        command = self._sandbox.wrap(self._command(), trusts_shell=self.uses_our_shell)
        if wanted := self.setup.answer_schema:
            brief += f"\n{ask_for_answer(wanted)}\n"
        self._connection = Connection(self, self._send)
        self._connection.start(self._attempt(brief))
        return command

    def deliver(self, notice_id: str, text: str) -> None:
        self._notices[notice_id] = text
        self._wake()

    def hurry(self, notice_id: str) -> None:
        self._is_hurried = notice_id in self._notices
        self._cancel_if_hurried()

    def quiet_for(self, seconds: float) -> None:
        self._quiet = seconds
        if seconds >= 1:
            self._read_record()
        if self._retry_cause and seconds >= _RETRY_PATIENCE:
            # It may wait for hours, if its provider has told it to.
            self.interrupt()
        elif not self._session and seconds >= _START_PATIENCE and not self.close_stdin:
            self._give_up(Outcome(Ending.PROGRAM, "it opened no session; see what it waits for"))
        self._wake()

    def interrupt(self) -> bool:
        if self.close_stdin or not self._session:
            return False
        self._interrupted = True
        self._cancel()
        self._wake()
        return True

    def ending(self, exit_code: int | None) -> Ending:
        never_spoke = self._outcome is None and not self._has_answered
        if never_spoke and exit_code is not None and 0 <= exit_code < 128:
            return Ending.PROGRAM
        return super().ending(exit_code)

    def close(self) -> None:
        self._read_record()
        self._connection.close()
        self._sandbox.close()

    def _command(self) -> AgentCommand:
        return AgentCommand(list(self.setup.command), self.setup.env)

    def _places(self) -> Places:
        """Return the folders in the usual places that are named after the agent or its program."""
        setup = self.setup
        of_tools = [*caches(setup.env, setup.worktree), *credentials(setup.env)]
        found: list[Path] = []
        for name in dict.fromkeys((setup.kind, os.path.basename(setup.command[0]))):
            folders = [Path(place + name) for place in expanded(_USUAL_PLACES, setup.env)]
            is_a_tool = any(each.is_relative_to(folder) for each in of_tools for folder in folders)
            if not (is_a_tool or _LAUNCHER.fullmatch(name)):
                found += filter(os.path.isdir, folders)
        return Places(found)

    def _loaded_anyway(self, exposed: list[str]) -> list[str]:
        """Return those of the repository's settings, out of the ones not hidden, that do harm."""
        return exposed

    def _model(self) -> str | None:
        """Return the model that must be chosen through the protocol."""
        return self.setup.model

    def _mode(self) -> str | None:
        """Return the mode in which the session must be, for our permissions to hold."""
        return None

    def _recorded_failure(self) -> Outcome | None:
        """Return how the last turn failed, if the agent's own record of it says so."""
        return None

    def _skip_record(self) -> None:
        """Pass over what earlier attempts have left in the record of a resumed session."""

    def _read_event(self, event: Json) -> None:
        if not ("method" in event or "id" in event) or self.close_stdin:
            return
        self._has_answered = True
        # The SDK drops this field, which agents send although the protocol has not settled it.
        if usage := table(table(event.get("result")).get("usage")):
            self._take_totals(usage)
        self._connection.receive(event)
        self._cancel_if_hurried()

    def _wake(self) -> None:
        self._news.set()
        self._connection.run()

    def _cancel(self) -> None:
        if not (self._turn.is_over or self._turn.is_cancelled):
            self._turn.is_cancelled = True
            self._connection.start(self._connection.agent.cancel(self._session))

    def _cancel_if_hurried(self) -> None:
        if self._is_hurried and self._turn.is_between_calls:
            self._cancel()

    def _give_up(self, outcome: Outcome) -> None:
        self._end_with(outcome)
        self._set_retry(None)
        self._finish()

    async def _attempt(self, brief: str) -> None:
        try:
            outcome = await self._open_session() or await self._converse(brief)
        except RequestError as error:
            outcome = self._recorded_failure() or replies.read_error(error)
        except ValidationError as error:
            ending = Ending.CRASH if self._session else Ending.PROGRAM
            outcome = Outcome(ending, f"its answer does not follow the protocol: {error}")
        self._read_record()
        self._give_up(outcome)

    async def _open_session(self) -> Outcome | None:
        agent, client = self._connection.agent, schema.Implementation(name="swarmlead", version="1")
        hello = await agent.initialize(PROTOCOL_VERSION, client_info=client)
        able = hello.agent_capabilities or schema.AgentCapabilities()
        can_resume = getattr(able.session_capabilities, "resume", None) is not None
        folder, earlier = str(self.setup.worktree), self.setup.resume
        session: _Opened
        if earlier is None:
            session = await agent.new_session(folder)
            self._session = session.session_id
        elif can_resume or able.load_session:
            # Loading does the same, but first replays the whole conversation.
            reopen = agent.resume_session if can_resume else agent.load_session
            session = await reopen(cwd=folder, session_id=earlier, mcp_servers=[])
            self._session, self.signals.cannot_resume = earlier, False
            self._skip_record()
        else:
            return Outcome(Ending.CRASH, "it cannot resume a session")
        if can_resume or able.load_session:
            self.signals.conversation = self._session
        if mode := self._mode():
            await agent.set_session_mode(session_id=self._session, mode_id=mode)
        if (model := self._model()) is None:
            return None
        options = (each for each in session.config_options or () if each.category == "model")
        if (option := next(options, None)) is None:
            return Outcome(Ending.MODEL, f"it offers no choice of model, so not {model}")
        try:
            # Even if it is the current one, because only this checks that the model exists.
            await agent.set_config_option(option.id, self._session, model)
        except RequestError as error:
            return Outcome(Ending.MODEL, f"it cannot use the model {model}: {error}")
        return None

    async def _converse(self, brief: str) -> Outcome:
        # A server that the agent has started through our shell would always seem to be a command.
        sees_commands = not self._sandbox.is_command_running()
        message: str | None = brief
        while message is not None and not self._interrupted:
            is_check = message == _STILL_THERE
            outcome = await (self._check() if is_check else self._prompt(message))
            turn = self._turn
            if self._interrupted:
                break
            if outcome.ending is not Ending.DONE and not turn.is_cancelled:
                return outcome
            has_answered = is_check and (not turn.calls or replies.says_done(turn.message))
            if not (has_answered or turn.is_cancelled) and self._looks_like_error():
                message = _STILL_THERE
                continue
            is_sure = has_answered or not self.has_only_words or bool(self._answer())
            if is_sure:
                self._confirm_notices()
            if not has_answered:
                self._set_detail(turn.message.strip())
            message = self._what_is_left()
            if message is None and sees_commands and not self.signals.answer:
                message = await self._after_background()
            # This comes last, as an agent that waits for a command could not say `done`.
            if message is None and not is_sure and self._checks < _MOST_CHECKS:
                message = _STILL_THERE
        if self._interrupted:
            return Outcome(self._retry_cause or Ending.STOPPED)
        return Outcome(Ending.DONE)

    async def _prompt(self, message: str) -> Outcome:
        notices, self._notices, self._is_hurried = self._notices, {}, False
        self._is_replaying = False
        turn = self._turn = Turn([*self._turn.notices, *notices])
        # A message that starts with a slash would be run as a command.
        text = "\n\n".join([message or "These notices have arrived:", *notices.values()])
        try:
            reply = await self._connection.agent.prompt(
                self._session, [schema.TextContentBlock(text=text)]
            )
        except RequestError:
            if not turn.is_cancelled:
                raise
            return Outcome(Ending.STOPPED)
        finally:
            turn.is_over = True
        self._read_record()
        return self._recorded_failure() or _STOPS[reply.stop_reason]

    async def _check(self) -> Outcome:
        """Its last words were the model's only if the model can still answer."""
        self._checks += 1
        for _ in range(_MOST_UNANSWERED):
            tokens, words = self.signals.tokens, self._turn.message
            outcome, turn = await self._prompt(_STILL_THERE), self._turn
            if outcome.ending is not Ending.DONE or turn.is_cancelled or self._interrupted:
                return outcome
            has_worked = turn.calls or self.signals.tokens != tokens
            if has_worked or replies.says_done(turn.message) or self._answer():
                return outcome
            if turn.message.strip() == words.strip():
                break
        return replies.account_problem(self._turn.message)

    def _looks_like_error(self) -> bool:
        turn = self._turn
        if not self.reports_errors_as_text or self._answer():
            return False
        is_silent = not (turn.message.strip() or turn.calls)
        return is_silent or any(map(replies.may_be_error, (turn.message, turn.last_piece)))

    def _answer(self) -> str | None:
        wanted = self.setup.answer_schema
        return closing_answer(self._turn.message, wanted) if wanted else None

    def _what_is_left(self) -> str | None:
        """Return the message for another turn, if there must be one. Notices are added to it."""
        self.signals.answer = self._answer()
        if self.signals.answer:
            return None
        was_cut_short = self._turn.was_denied and self.ends_turn_on_denial
        if was_cut_short and self._denied_turns < _MOST_DENIED_TURNS:
            self._denied_turns += 1
            return REFUSAL
        if self.setup.answer_schema and not self._was_asked_again:
            self._was_asked_again = True
            return ask_for_answer(self.setup.answer_schema)
        return "" if self._notices else None

    async def _after_background(self) -> str | None:
        """Wait for the commands that the agent has left running, as nothing else would wake it."""
        if self._waits > 1 or not self._sandbox.is_command_running():
            return None
        self._quiet = 0
        patience = LONGEST_WAIT if self._waits else BACKGROUND_PATIENCE
        while self._quiet < patience and not self._interrupted:
            if self._notices:
                return ""
            if not self._sandbox.is_command_running():
                return HAS_ENDED
            self._news.clear()
            await self._news.wait()
        self._waits += 1
        return STILL_RUNNING if self._waits == 1 else None
