"""Says where Claude Code keeps its login, whom it sends requests to, and with what credential."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

from orchestrator.agents.fields import Json, table, text
from orchestrator.agents.kind import Credentials, Login, logged_out, login_unknown, shown_url
from orchestrator.agents.program import Program
from orchestrator.agents.user_files import read_settings_file

# For each provider: its name, and the variables that say where it is, the most exact first.
_AWS = ("AWS_REGION", "AWS_DEFAULT_REGION")
_PROVIDERS = {
    "BEDROCK": ("Amazon Bedrock", "ANTHROPIC_BEDROCK_BASE_URL", *_AWS),
    "FOUNDRY": ("Microsoft Foundry", "ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE"),
    "ANTHROPIC_AWS": ("Claude on AWS", "ANTHROPIC_AWS_BASE_URL", *_AWS),
    "ANTHROPIC_GOOGLE_CLOUD": ("Claude on Google Cloud", "ANTHROPIC_GOOGLE_CLOUD_BASE_URL"),
    "MANTLE": ("Amazon Bedrock Mantle", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", *_AWS),
    "VERTEX": ("Google Vertex AI", "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_PROJECT_ID"),
    "GATEWAY": ("a Claude gateway", "ANTHROPIC_BASE_URL"),
}
_CLOUD_PREFIXES = ("AWS_BEARER_TOKEN_BEDROCK", "VERTEX_REGION_", "CLOUD_ML_REGION")
CREDENTIALS = Credentials(
    folder_variable="CLAUDE_CONFIG_DIR",
    default_places=(".claude", ".claude.json", ".claude.json.backup"),
    prefixes=("ANTHROPIC_", "CLAUDE", *_CLOUD_PREFIXES),
    keys={"CLAUDE_CODE_OAUTH_TOKEN": "token", "ANTHROPIC_API_KEY": "api"},
    selectors=("ANTHROPIC_AUTH_TOKEN",),
    provider_variables=f"CLAUDE_CODE_USE_({'|'.join(_PROVIDERS)})"
    r"|ANTHROPIC_(\w*BASE_URL|UNIX_SOCKET|FOUNDRY_RESOURCE|VERTEX_PROJECT_ID)",
    companions=rf"(ANTHROPIC_|{'|'.join(_CLOUD_PREFIXES)})\w*"
    r"|CLAUDE_CODE_(SKIP_\w+_AUTH|CLIENT_\w+|OAUTH_TOKEN|DISABLE_EXPERIMENTAL_BETAS)",
    login_files=(".claude.json", ".credentials.json"),
)
_MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code",
    "managed-settings.json",
)


def endpoint(env: Mapping[str, str], model: str | None = None) -> str:
    env = _in_force(env)
    for flag, (name, *variables) in _PROVIDERS.items():
        if env.get(f"CLAUDE_CODE_USE_{flag}", "").strip().lower() in ("1", "true", "yes", "on"):
            where = next(filter(None, map(env.get, variables)), None)
            return f"{name} ({shown_url(where)})" if where else name
    url = env.get("ANTHROPIC_UNIX_SOCKET") or env.get("ANTHROPIC_BASE_URL")
    return shown_url(url or "https://api.anthropic.com")


def read_login(program: Program) -> Login:
    try:
        # A lane does not load the settings of the folder that this is run in.
        status = table(json.loads(program.run("auth", "status", cwd="/").stdout))
    except ValueError:
        status = {}
    if status.get("loggedIn") is False:
        return logged_out(program.shell_line("CLAUDE_CONFIG_DIR", "auth", "login"))
    if not status.get("loggedIn"):
        return login_unknown(program.shell_line("CLAUDE_CONFIG_DIR", "auth", "status"))
    if key := _key(status, _in_force(program.env)):
        return Login(logged_in=True, pays="key", credential=key)
    return Login(logged_in=True, pays="subscription")


def _key(status: Json, env: Mapping[str, str]) -> str | None:
    """Describe what pays in place of a subscription. In headless mode a key wins over a login."""
    if status.get("authMethod") == "third_party":
        if status.get("apiProvider") == "bedrock" and env.get("AWS_BEARER_TOKEN_BEDROCK"):
            return "the key in AWS_BEARER_TOKEN_BEDROCK"
        return "your cloud credentials"
    if env.get("ANTHROPIC_AUTH_TOKEN"):
        return "the token in ANTHROPIC_AUTH_TOKEN"
    if source := text(status.get("apiKeySource")):
        return f"the API key from {source}"
    return None if status.get("authMethod") in ("claude.ai", "oauth_token") else "an API key"


def _in_force(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables as Claude Code has them, where its settings win over the shell."""
    found = dict(env)
    for path in (CREDENTIALS.places(env)[0] / "settings.json", _MANAGED):
        declared = table(read_settings_file(path).get("env"))
        found |= {name: str(value) for name, value in declared.items()}
    return found
