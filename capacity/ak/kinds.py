"""What `ak` needs in order to start each kind of agent."""

import re
from collections.abc import Mapping

from capacity.accounts import KINDS, Account, payer_of

_KEY_OF_PROVIDER = {
    "azure": "AZURE_OPENAI_API_KEY",
    "xai": "XAI_API_KEY",
    "zai": "ZAI_CODING_API_KEY",
}
_HOMES = ("CLAUDE_CONFIG_DIR", "CLINE_DIR", "CODEX_HOME", "GROK_HOME", "PI_CODING_AGENT_DIR")
_MARKERS = ("AGENTKIT_ACTIVE_ACCOUNT", "AGENTKIT_ACTIVE_PROFILE", "AGENTKIT_REAL_HOME")
# A user may set these too, so they are a profile's only in a shell that is inside one.
_SET_IN_A_PROFILE = {
    "cursor": ("CURSOR_CONFIG_DIR", "AGENT_CLI_CREDENTIAL_STORE"),
    "opencode": tuple(f"XDG_{name}_HOME" for name in ("CONFIG", "DATA", "STATE", "CACHE")),
}


def knows(kind: str) -> bool:
    """Whether `kind` is one of the agents that `ak` can launch."""
    return kind in KINDS


def cli_of(account: Account) -> str:
    """The CLI that runs the account's agent. Its variants share its profiles."""
    return account.agent.partition("-")[0]


def key_variable(account: Account) -> str | None:
    """The variable from which `ak` reads the key of a variant such as `codex-glm`."""
    key = _KEY_OF_PROVIDER.get(payer_of(account.agent))
    if key is None or account.profile == "default":
        return key
    return f"{key}_{re.sub(r'[^A-Z0-9]', '_', account.profile.upper())}"


def asks_about_tools(account: Account) -> bool:
    """Whether the CLI has approvals. Pi has none, and `--auto` makes it trust the project."""
    return cli_of(account) != "pi"


def edits_without_approval(account: Account) -> bool:
    """Whether the CLI can change the files of its folder under `--ask`."""
    return cli_of(account) in ("codex", "opencode", "pi")


def outside_profile(env: Mapping[str, str]) -> dict[str, str]:
    """`env` without the login that it selects.

    `ak` would take that for `@default`, and `ak env` omits what its caller already has.
    """
    cli = env.get("AGENTKIT_ACTIVE_PROFILE", "").partition("/")[0]
    dropped = (*_HOMES, *_MARKERS, *_SET_IN_A_PROFILE.get(cli, ()))
    kept = {name: value for name, value in env.items() if name not in dropped}
    return kept | ({"HOME": home} if (home := env.get("AGENTKIT_REAL_HOME")) else {})
