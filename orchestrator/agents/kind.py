"""The interface of a kind of agent, with the types in which it describes itself."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from orchestrator.agents.driver import AgentCommand, AgentSetup, Driver
from orchestrator.agents.fields import Json
from orchestrator.agents.program import Program
from orchestrator.system.sandbox.places import expanded

Payment = Literal["subscription", "key"]
_KEY_NAME = re.compile(r"(?<!CLIENT)_KEY$|_TOKEN(_|$)")
_OFFLINE = "You have no internet access. Start a local server in the same command that uses it."


class Credentials(NamedTuple):
    # The variable that moves the login to another folder, and its places below HOME otherwise.
    folder_variable: str = ""
    default_places: tuple[str, ...] = ()
    # For a login that is not laid out like that: its places, with variables in them.
    templates: tuple[str, ...] = ()
    # Variables that start with one of these could choose who pays, so no lane inherits them.
    prefixes: tuple[str, ...] = ()
    # The variables that hold a key or token, each with the profile name that `init` offers for it.
    keys: Mapping[str, str] = {}
    # Any other variables that select a login.
    selectors: tuple[str, ...] = ()
    # Regular expressions for the variables that select another provider or endpoint, and for
    # those that `init` writes along with them, such as that provider's key and names of models.
    provider_variables: str = "(?!)"
    companions: str = "(?!)"
    # These provider variables redirect whichever provider is chosen, even an account's own.
    gateways: str = "(?!)"
    # Other programs use these too, so they are kept only from this kind's lanes.
    shared_keys: tuple[str, ...] = ()
    # `init` offers a folder as an account if it holds one of these files.
    login_files: tuple[str, ...] = ()

    def places(self, env: Mapping[str, str]) -> list[Path]:
        """Return where the login is in this environment, with its main folder first."""
        if self.templates:
            return list(map(Path, expanded(self.templates, env)))
        if moved := env.get(self.folder_variable):
            return [Path(moved)]
        return [Path(env.get("HOME") or Path.home(), name) for name in self.default_places]

    def selects_provider(self, name: str) -> bool:
        return bool(re.fullmatch(self.provider_variables, name))


class Login(NamedTuple):
    """What a login check found, with None for unknown. A revoked login still reads as valid."""

    installed: bool = True
    version: str | None = None
    logged_in: bool | None = None
    pays: Payment | None = None
    # The kind of credential that requests will carry, in words that hold no part of it.
    credential: str | None = None
    problem: str | None = None
    fix: str | None = None


def logged_out(fix: str) -> Login:
    return Login(logged_in=False, problem="not logged in", fix=fix)


def is_key_name(variable: str) -> bool:
    return bool(_KEY_NAME.search(variable))


def shown_url(url: str) -> str:
    """Return an endpoint without the password or the query, in which a key may be."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "an address that is no URL"
    host = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=host, query="", fragment="").geturl().rstrip("/")


def login_unknown(status_command: str) -> Login:
    problem = "could not tell whether it is logged in"
    return Login(problem=problem, fix=f"see what this says: {status_command}")


class ToolCall(NamedTuple):
    tool: str
    subject: str
    # A later entry with this id says more about the same call.
    id: str = ""


class ToolOutput(NamedTuple):
    text: str


class TextPiece(NamedTuple):
    """Text that the next piece continues, even in the middle of a word."""

    text: str


TranscriptEntry = str | TextPiece | ToolCall | ToolOutput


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
    # Whether its commands are kept offline by swarmlead's sandbox, which not every one can do.
    needs_private_network = False
    # Whether its driver receives typed events about usage limits.
    reports_limits = False
    # Whether its driver returns the model's own answer to `AgentSetup.answer_schema`.
    answers_in_json = False
    # The files and folders of a repository that it reads as settings or as instructions.
    project_files: tuple[str, ...] = ()
    # Where a repository keeps instructions and skills for it.
    instruction_files: tuple[str, ...] = ()
    skills: str | None = None
    # Whether it loads those instructions by itself in a lane. If not, its brief has them.
    loads_instructions = loads_those_of_others = False
    # The totals that its driver reports, out of "meter_spend" and "meter_tokens".
    meters: frozenset[str] = frozenset()
    # How it looks in a pane. None means the plain convention that `herdr/screens.py` describes.
    screen: ScreenLayout | None = None
    # Turns one line of JSON output into transcript entries. None means that it prints plain text.
    transcribe: Callable[[Json], Iterable[TranscriptEntry]] | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        # Whether swarmlead speaks its protocol, and so can give it a model and grants.
        self.is_driven = type(self) is not AgentKind

    def driver(self, setup: AgentSetup) -> Driver:
        """Return the driver that starts and follows one headless attempt."""
        return Driver(setup)

    def program(self, command: Sequence[str]) -> Sequence[str]:
        """Return the words that start its program for a check, given those of `swarm.toml`."""
        return command or (self.name,)

    def interactive_command(self, setup: AgentSetup) -> AgentCommand:
        """Return the command for a pane. It carries no brief, because that is typed in later."""
        return AgentCommand(list(setup.command or (self.name,)), setup.env)

    def resume_arguments(self, conversation: str) -> list[str] | None:
        """Return the arguments that open a lane's conversation for the developer, if any do."""
        return None

    def read_login(self, program: Program) -> Login:
        """Ask the installed program whether it is logged in, without contacting its vendor."""
        return Login(logged_in=True)

    def endpoint(self, env: Mapping[str, str], model: str | None = None) -> str | None:
        """Return where its requests go, from these variables and the user's own settings."""
        return None

    def provider_env(self, env: Mapping[str, str]) -> list[str]:
        """Return the variables that an account needs, to use the provider that `env` selects."""
        credentials = self.credentials
        plain = {k: v for k, v in env.items() if not credentials.selects_provider(k)}
        if self.endpoint(env) == self.endpoint(plain):
            return []
        wanted = f"{credentials.provider_variables}|{credentials.companions}"
        return sorted(name for name in env if env[name] and re.fullmatch(wanted, name))

    def paying_keys(self, env: Mapping[str, str], model: str | None = None) -> set[str]:
        """Return the keys and tokens that would pay for its requests. They are only compared."""
        names = (*self.credentials.keys, *self.credentials.selectors, *self.provider_env(env))
        return {env[name] for name in names if env.get(name) and is_key_name(name)}

    def ignored_variables(self, env: Mapping[str, str]) -> list[str]:
        """Return the keys and endpoints in `env` that its saved way of signing in passes over."""
        return []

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
