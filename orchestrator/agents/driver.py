"""The interface through which a keeper starts a headless agent and follows its output."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.agents.fields import Json
from orchestrator.model.attempts import Ending
from orchestrator.model.usage import Price

if TYPE_CHECKING:
    from capacity import Window


class AgentSetup(NamedTuple):
    """Everything that decides how one attempt's agent starts."""

    kind: str
    worktree: Path
    # A folder outside the worktree in which this attempt's driver may keep its own files.
    scratch: Path
    # The agent's environment, from which other accounts' credentials are already removed.
    env: dict[str, str]
    # Replaces the program's name for a built-in kind; is the whole argv for a command agent.
    command: tuple[str, ...] = ()
    model: str | None = None
    # If it is given, the cost is counted from tokens, and not taken from the agent.
    price: Price | None = None
    allow: tuple[str, ...] = ()
    network: bool = False
    bypass: bool = False
    read_only: bool = False
    # False if the developer has turned every sandbox off, as in a container.
    sandbox: bool = True
    # What its commands may write outside the worktree: its mail, the tools' caches, and grants.
    writable: tuple[Path, ...] = ()
    # The files and folders that its commands may not read, and the variables they may not see.
    hidden: tuple[Path, ...] = ()
    withheld: tuple[str, ...] = ()
    # Files and folders outside the worktree that the brief tells the agent to read.
    readable: tuple[Path, ...] = ()
    # The JSON Schema of the answer with which the model must end, if one is wanted.
    answer_schema: Json | None = None
    # It goes on with this conversation, and the text that it is launched with is the next message.
    resume: str | None = None

    @property
    def is_confined(self) -> bool:
        return self.sandbox and not self.bypass

    @property
    def has_network(self) -> bool:
        return self.network and not self.read_only


class AgentCommand(NamedTuple):
    argv: list[str]
    env: dict[str, str]


# This is not a dataclass, because importing that module slows the start of a keeper.
class AgentSignals:
    """What the agent has revealed so far. The keeper reports changes to the lead."""

    windows: "tuple[Window, ...]" = ()
    # The model in use, which decides whether a window such as `7d-opus` applies.
    model: str | None = None
    limit_warning: bool = False
    # When a hard limit lifts, in epoch seconds, if the agent said.
    resets_at: float | None = None
    # The billing problem that ended the attempt is a spending cap.
    capped: bool = False
    # Context in use, as a share of the point where the CLI compacts.
    context_pct: float | None = None
    # Totals of this attempt alone; None when the agent does not report them.
    tokens: int | None = None
    cost_usd: float | None = None
    # The CLI is repeating a failed request, so what it prints now is no progress.
    retrying: bool = False
    # The agent gave its final result; the keeper ends it if it lingers. Turns false again if
    # the CLI starts one more turn of its own accord.
    finished: bool = False
    # The agent's last words, or the error behind a bad ending.
    detail: str = ""
    # The model's answer as JSON. It comes from the CLI, so no command of the agent can forge it.
    answer: str | None = None
    # A later attempt in this worktree and on this account could resume the conversation by this.
    conversation: str | None = None
    # The conversation could not be resumed, and nothing was sent to the model.
    cannot_resume: bool = False

    def __init__(self) -> None:
        self.denied: list[str] = []
        # Ids of the notices that have reached the model.
        self.delivered: list[str] = []


class Driver:
    """Drives any program: the brief goes to stdin, and exit 0 claims `done`.

    The keeper calls every method from one thread, and none of them may block.
    """

    def __init__(self, setup: AgentSetup) -> None:
        self.setup = setup
        self.signals = AgentSignals()
        # The keeper drains this into the agent's stdin, and closes it once empty if told to.
        self.stdin = bytearray()
        self.close_stdin = True

    def launch(self, brief: str) -> AgentCommand:
        self.stdin += brief.encode()
        return AgentCommand(list(self.setup.command), self.setup.env)

    def read_line(self, line: bytes) -> None:
        """Take one line of stdout. It may be anything, and is cut at 4 MiB."""

    def read_stderr(self, line: bytes) -> None:
        """Take one line of stderr."""

    def deliver(self, notice_id: str, text: str) -> None:
        """Send `text` so that the model sees it as soon as its work allows."""

    def hurry(self, notice_id: str) -> None:
        """Learn that this notice cannot wait for the end of the agent's turn."""

    def quiet_for(self, seconds: float) -> None:
        """Learn how long the agent has printed nothing."""

    def interrupt(self) -> bool:
        """Ask the agent to drop its turn, report its totals and exit. Return False if it cannot."""
        return False

    def ending(self, exit_code: int | None) -> Ending:
        """Return how the attempt ended. `exit_code` is None if the keeper had to end the agent."""
        return Ending.DONE if exit_code == 0 else Ending.CRASH

    def close(self) -> None:
        """Release what the driver holds, once the agent is gone."""
