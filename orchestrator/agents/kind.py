"""The interface through which the rest of swarmlead uses every kind of agent."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from orchestrator.agents.display import ScreenLayout, TranscriptEntry
from orchestrator.agents.driver import AgentCommand, AgentSetup, Driver
from orchestrator.agents.fields import Json
from orchestrator.agents.login import Credentials, Login
from orchestrator.agents.program import Program

_OFFLINE = "You have no internet access. Start a local server in the same command that uses it."


class AgentKind:
    """The defaults describe a command agent, and a built-in kind overrides what differs.

    Many commands load every kind, so a subclass imports its driver only when it is asked for one.
    """

    # The product's name in messages, and what `init` and `doctor` tell the developer about it.
    title = ""
    install_command = ""
    login_command = ""
    tested_version: str | None = None
    credentials = Credentials()
    # Whether its driver passes notices to the model. If not, the agent reads its inbox itself.
    hears_notices = False
    # Whether it confines its own commands. If not, swarmlead's sandbox confines the whole agent.
    has_own_sandbox = False
    # Whether its driver receives typed events about usage limits.
    reports_limits = False
    # The totals that its driver reports, out of "meter_spend" and "meter_tokens".
    meters: frozenset[str] = frozenset()
    # How it looks in a pane. None means the plain convention that `herdr/screens.py` describes.
    screen: ScreenLayout | None = None
    # Turns one line of JSON output into transcript entries. None means that it prints plain text.
    transcribe: Callable[[Json], Iterable[TranscriptEntry]] | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        self.built_in = type(self) is not AgentKind

    def driver(self, setup: AgentSetup) -> Driver:
        """Return the driver that starts and follows one headless attempt."""
        return Driver(setup)

    def interactive_command(self, setup: AgentSetup) -> AgentCommand:
        """Return the command for a pane. It carries no brief, because that is typed in later."""
        return AgentCommand(list(setup.command or (self.name,)), setup.env)

    def read_login(self, program: Program) -> Login:
        """Ask the installed program whether it is logged in, without contacting its vendor."""
        return Login(logged_in=True)

    def sandbox_problem(self, program: Program) -> str | None:
        """Try the agent's own sandbox. If it cannot start, return the cause and the remedy."""
        return None

    def bypass_problem(self, env: Mapping[str, str]) -> str | None:
        """Return why `permissions = "bypass"` cannot work in this environment, if it cannot."""
        return None

    def pane_problem(self, variables: Collection[str]) -> str | None:
        """Return why an account that sets these variables cannot run in a pane, if it cannot."""
        return None

    def is_placeholder(self, worktree: Path, name: str) -> bool:
        """Return whether the program made this untracked path for itself, so it must not land."""
        return False

    def may_hold_work(self, name: str) -> bool:
        """Return whether a placeholder must be kept, although it never lands."""
        return False

    def tool_rules(self, allow: Sequence[str]) -> list[str]:
        """Return the `allow` entries that grant this agent a tool."""
        return []

    def describe_grants(
        self, *, allow: Sequence[str], network: bool, bypass: bool, sandbox: bool
    ) -> list[str]:
        """Return the sentences of a brief that tell the agent what it may and may not do."""
        if not self.has_own_sandbox:
            return []
        unconfined = "You may run any command, and no sandbox confines it. Keep to your worktree."
        if bypass:
            return [unconfined]
        if not sandbox:
            web = "You may use your web tools." if network else "Your web tools are off."
            return [unconfined, web]
        granted = "".join(f", `{entry}`" for entry in allow if entry.endswith("/"))
        rules = ", ".join(f"`{entry}`" for entry in self.tool_rules(allow))
        return [
            "You may run any command, git included. Commands run in a sandbox.",
            f"They may write to your worktree, the tools' caches{granted} and `$TMPDIR`, "
            "but not to `/tmp`. They cannot read credentials.",
            "You have internet access." if network else _OFFLINE,
            *([f"You are also granted {rules}."] if rules else []),
            "A request to leave the sandbox is never granted. If the task needs more, say what.",
        ]
