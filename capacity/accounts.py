"""Accounts, their names, and whose quota each kind of agent spends."""

import re
from dataclasses import dataclass

from capacity.errors import CapacityError

_VENDOR_OF_CLI = {
    "antigravity": "google",
    "claude": "anthropic",
    "cline": "cline",
    "codex": "openai",
    "cursor": "cursor",
    "grok": "xai",
    "opencode": "opencode",
    "pi": "pi",
}
_PROVIDER_OF_VARIANT = {
    f"{cli}-{suffix}": provider
    for suffix, provider, clis in (
        ("glm", "zai", ("claude", "codex", "opencode", "pi")),
        ("azure", "azure", ("cline", "codex", "opencode", "pi")),
        ("xai", "xai", ("cline", "codex", "opencode", "pi")),
    )
    for cli in clis
}
KINDS = frozenset(_VENDOR_OF_CLI) | frozenset(_PROVIDER_OF_VARIANT)
# These CLIs have a login of their own, but use their provider's key when one is set.
KEY_PROVIDER_OF_CLI = {"antigravity": "gemini", "grok": "xai"}
PROVIDERS = frozenset(_PROVIDER_OF_VARIANT.values()) | frozenset(KEY_PROVIDER_OF_CLI.values())

_PROFILE = re.compile(r"[a-z0-9_-][a-z0-9._-]{0,31}")


def profile_name(text: str) -> str:
    """The one spelling of a profile, without `@`: `@Work1` is `work1`, `@1` is `default`."""
    name = text.removeprefix("@").lower()
    if not (text.isascii() and _PROFILE.fullmatch(name)):
        raise CapacityError(
            f"{text[:60]!r} is not a profile name: it needs 1 to 32 characters from "
            "a-z, 0-9, '.', '_' and '-', and no dot at the start"
        )
    if name.isdigit():
        name = str(int(name))
    return "default" if name == "1" else name


def payer_of(agent: str) -> str:
    """Whose quota an agent spends: the provider of a variant such as `codex-glm`, else its own."""
    return _PROVIDER_OF_VARIANT.get(agent, agent)


@dataclass(frozen=True, slots=True)
class Account:
    """One login of one agent. The profile is normalised, so equal spellings compare equal."""

    agent: str
    profile: str

    def __post_init__(self) -> None:
        if not self.agent:
            raise CapacityError("an account needs the name of its agent")
        object.__setattr__(self, "profile", profile_name(self.profile))

    def __str__(self) -> str:
        return f"{self.agent}@{self.profile}"

    @property
    def vendor(self) -> str:
        """The vendor or provider behind a kind that `ak` knows, else the agent's name."""
        return _VENDOR_OF_CLI.get(self.agent) or payer_of(self.agent)

    @property
    def exclusive(self) -> bool:
        """Whether the login allows only one writer at a time."""
        return self.agent == "codex"
