"""The letters that lanes and the developer's commands post to the lead."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from orchestrator.core import facts
from orchestrator.core.additions import Addition
from orchestrator.core.state import State
from orchestrator.model.attempts import Ending


class _Letter(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: str = Field(pattern=r"^[0-9a-f]{16}$")
    # This is a lane's address, or None for the developer.
    sender: str | None = None


class Say(_Letter):
    kind: Literal["notice", "ask", "reply"]
    text: str = Field(max_length=20_000)
    # This is a task or `lead`. A reply has none, as it goes to whoever asked.
    to: str | None = None
    reply_to: str | None = None
    # This is set if it came by herdr-peers. Its sender is then a pane's address.
    peer_id: str | None = None
    pasted_at: str | None = None


class PaneView(BaseModel):
    address: str
    dialog: str | None = None
    undelivered: str | None = None


class Signals(BaseModel):
    headroom: float | None = Field(default=None, ge=0, le=100)
    resets_at: float | None = Field(default=None, ge=0, lt=1e11)
    pane: PaneView | None = None
    limit_warning: bool = False
    context_pct: float | None = None
    denied: tuple[str, ...] | None = None
    tokens: int | None = Field(default=None, ge=0)
    cost_usd: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class Signal(_Letter):
    kind: Literal["signal"]
    signal: Signals


class SetCap(_Letter):
    kind: Literal["cap"]
    cap: facts.Capped


class Steer(_Letter):
    kind: Literal["retry", "accept", "answer", "apply", "skip", "restore", "reopen", "land", "add"]
    task: str
    text: str = ""
    addition: Addition | None = None

    def fact(self, state: State) -> facts.Answer | facts.Requested | facts.Retry | facts.Waived:
        letter, task = self.id, self.task
        is_late = task in state.tasks and state.tasks[task].has_handed_in
        if self.kind == "answer" and is_late and not self.sender:
            # An answer is for an agent to read, so the work goes back to one.
            return facts.Requested(letter=letter, kind="reopen", task=task, text=self.text)
        if self.kind == "retry":
            return facts.Retry(letter=letter, task=task)
        if self.kind == "accept":
            return facts.Waived(letter=letter, task=task)
        if self.kind == "answer":
            return facts.Answer(letter=letter, task=task, text=self.text, relayed_by=self.sender)
        return facts.Requested(
            letter=letter,
            kind=self.kind,
            task=task or None,
            text=self.text or None,
            addition=self.addition,
        )


class Go(_Letter):
    kind: Literal["go"]
    go_ahead: facts.GoAhead

    def fact(self) -> facts.GoAhead:
        return self.go_ahead.model_copy(update={"letter": self.id})


class LeadRequest(_Letter):
    kind: Literal["pause", "handover", "release"]
    # The sender saw this epoch, so a later run does not obey the request.
    epoch: int
    to: str | None = None


class FromHost(_Letter):
    """A host reports a warning, a new pane or a capacity reading to the lead."""

    kind: Literal["host"]
    warning: str | None = None
    opened: facts.Opened | None = None
    reading: facts.Capacity | None = None


class HandIn(_Letter):
    """A lane on another host has ended, and sends its result, output and work to the lead."""

    kind: Literal["hand_in"]
    ending: Ending
    detail: str = ""
    interrupted: bool = False
    resets_at: float | None = None
    denied: tuple[str, ...] = ()
    tokens: int | None = None
    cost_usd: float | None = None
    answer: str | None = None
    altered: str | None = None
    changes_read: int = 0
    work: str | None = Field(default=None, pattern=r"^[0-9a-f]{40,64}$")
    withheld: facts.Withheld | None = None
    # This is a bundle of the commit `work`, in Base64.
    bundle: str | None = Field(default=None, pattern=r"^([A-Za-z0-9+/]{4})*[A-Za-z0-9+/=]{4}$")
    output: str = ""
    notes: str | None = None
    flags: tuple[Annotated[str, Field(pattern=r"^[\w-]+\.(read|asked|answered)$")], ...] = ()


Letter = Say | Signal | SetCap | Steer | Go | LeadRequest | FromHost | HandIn
LETTERS: TypeAdapter[Letter] = TypeAdapter(
    Annotated[Letter, Field(discriminator="kind")], config=ConfigDict(defer_build=True)
)
