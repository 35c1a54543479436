"""Keeps each lane to its own account's credentials."""

import re
from collections.abc import Collection, Iterable, Mapping

_PAYER_PREFIXES = (
    # Claude Code: keys, tokens, endpoints, its folder, and the switches to cloud providers.
    "ANTHROPIC_",
    "CLAUDE",
    "AWS_BEARER_TOKEN_BEDROCK",
    "VERTEX_REGION_",
    "CLOUD_ML_REGION",
    # Codex.
    "OPENAI_",
    "CODEX_",
    "CHATGPT_",
    # The keys of other providers, which `ak` also reads with a profile's name appended.
    "AZURE_OPENAI_",
    "AZURE_API_KEY",
    "ZAI_",
    "XAI_",
    "CURSOR_API_KEY",
    "GEMINI_API_KEY",
    "OPENROUTER_API_KEY",
    # The homes of the other CLIs that `ak` knows.
    "GROK_",
    "PI_CODING_AGENT_DIR",
    "CLINE_DIR",
    "OPENCODE_CONFIG",
    # The account that `ak` is in, or would launch.
    "AGENTKIT_ACTIVE_",
    "AGENTKIT_DEFAULT_PROFILE_",
)
_PAYER_NAMES = frozenset({"AGENTKIT_PROFILE", "AGENTKIT_REAL_HOME"})
# One account may set these for itself, but the others still need the ordinary values.
_ESSENTIAL = frozenset({"HOME", "PATH", "TMPDIR", "LANG", "LC_ALL", "SHELL", "USER", "LOGNAME"})
# Inside an opencode profile, `ak` points these at that profile's login.
_OPENCODE_HOMES = frozenset({"XDG_CONFIG_HOME", "XDG_DATA_HOME"})
_LOGIN_NAME = re.compile(
    r"HOME|XDG_DATA_HOME|(CODEX|GROK)_HOME|(CLAUDE_CONFIG|PI_CODING_AGENT|CLINE)_DIR"
    r"|CLAUDE_CODE_(OAUTH_TOKEN|USE_\w+)|ANTHROPIC_(API_KEY|AUTH_TOKEN)|CODEX_API_KEY"
)


def chooses_login(names: Iterable[str]) -> bool:
    """Whether an account with these variables says by itself which login it is."""
    return any(map(_LOGIN_NAME.fullmatch, names))


def without_credentials(env: Mapping[str, str], declared: Collection[str]) -> dict[str, str]:
    """Drop what could choose a payer: vendors' variables, and any that an account declares."""
    dropped = _PAYER_NAMES | (set(declared) - _ESSENTIAL)
    if env.get("AGENTKIT_ACTIVE_PROFILE", "").startswith("opencode/"):
        dropped |= _OPENCODE_HOMES
    clean = {
        name: value
        for name, value in env.items()
        if name not in dropped and not name.startswith(_PAYER_PREFIXES)
    }
    # `ak` enters some profiles by moving HOME.
    if real_home := env.get("AGENTKIT_REAL_HOME"):
        clean["HOME"] = real_home
    return clean
