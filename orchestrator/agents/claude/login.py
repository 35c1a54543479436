"""Says where Claude Code keeps its login, and asks it whether it is logged in."""

import json

from orchestrator.agents.fields import table
from orchestrator.agents.kind import Credentials, Login, logged_out, login_unknown
from orchestrator.agents.program import Program

_CLOUD_PREFIXES = ("AWS_BEARER_TOKEN_BEDROCK", "VERTEX_REGION_", "CLOUD_ML_REGION")
CREDENTIALS = Credentials(
    folder_variable="CLAUDE_CONFIG_DIR",
    default_places=(".claude", ".claude.json", ".claude.json.backup"),
    prefixes=("ANTHROPIC_", "CLAUDE", *_CLOUD_PREFIXES),
    keys={"CLAUDE_CODE_OAUTH_TOKEN": "token", "ANTHROPIC_API_KEY": "api"},
    selectors=(r"CLAUDE_CODE_USE_\w+", "ANTHROPIC_AUTH_TOKEN"),
    login_files=(".claude.json", ".credentials.json"),
)


def read_login(program: Program) -> Login:
    try:
        status = table(json.loads(program.run("auth", "status").stdout))
    except ValueError:
        status = {}
    if status.get("loggedIn") is False:
        return logged_out(program.shell_line("CLAUDE_CONFIG_DIR", "auth", "login"))
    if not status.get("loggedIn"):
        return login_unknown(program.shell_line("CLAUDE_CONFIG_DIR", "auth", "status"))
    # In headless mode a key wins over a login. A gateway's bearer token is a key too.
    has_key = status.get("apiKeySource") or program.env.get("ANTHROPIC_AUTH_TOKEN")
    subscribed = status.get("authMethod") in ("claude.ai", "oauth_token") and not has_key
    return Login(logged_in=True, pays="subscription" if subscribed else "key")
