"""Dummy accounts that point the real CLIs at the model server."""

import base64
import json
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tests.agents.model_server import ModelServer

CLI_FOLDER = Path(__file__).resolve().parents[2] / ".agents/node_modules/.bin"


@dataclass(frozen=True)
class Account:
    kind: str
    profile: str
    credential: str
    # Complete: a CLI started with these variables alone works.
    env: dict[str, str]
    server: ModelServer

    @property
    def command(self):
        """By absolute path, so that no other copy of the CLI can be picked up."""
        return (str(CLI_FOLDER / self.kind),)

    @property
    def requests(self):
        """What the model was asked with this account's credential."""
        return [
            request
            for request in self.server.requests
            if request.asks_model and self.credential in request.credentials
        ]

    def script(self, *steps):
        self.server.script(self.credential, steps)

    def toml(self):
        """This account's table for swarm.toml."""
        env = ", ".join(f"{name} = {json.dumps(value)}" for name, value in self.env.items())
        return (
            f'[[accounts]]\nagent = "{self.kind}"\nprofile = "{self.profile}"\nenv = {{ {env} }}\n'
        )


def make_account(kind, profile, folder, server, pays="subscription"):
    home, temporary = folder / "home", folder / "tmp"
    home.mkdir(parents=True)
    temporary.mkdir()
    log_in = {"claude": _log_in_claude, "codex": _log_in_codex}[kind]
    credential, env = log_in(profile, home, server.url, pays)
    env |= {"HOME": str(home), "TMPDIR": str(temporary)}
    return Account(kind, profile, credential, env, server)


def search_path(*first):
    """A PATH on which `claude` and `codex` are the pinned copies."""
    node = Path(shutil.which("node")).parent
    return ":".join(map(str, [*first, CLI_FOLDER, node, "/usr/bin", "/bin"]))


def _log_in_claude(profile, home, url, pays):
    credential = f"dummy-claude-{profile}"
    return credential, {
        "CLAUDE_CODE_OAUTH_TOKEN" if pays == "subscription" else "ANTHROPIC_API_KEY": credential,
        "CLAUDE_CONFIG_DIR": str(home / ".claude"),
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_MAX_RETRIES": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


_CODEX_CONFIG = """\
model_provider = "scripted"
chatgpt_base_url = "{url}/backend-api"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
plugins = false
apps = false
enable_request_compression = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
requires_openai_auth = true
request_max_retries = 0
stream_max_retries = 1
"""


def _log_in_codex(profile, home, url, pays):
    if pays == "subscription":
        credential = _chatgpt_token(profile)
        tokens = {
            "id_token": credential,
            "access_token": credential,
            "refresh_token": "dummy",
            "account_id": profile,
        }
        auth = {"tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}
    else:
        credential = f"dummy-codex-{profile}"
        auth = {"OPENAI_API_KEY": credential}
    config = home / ".codex"
    config.mkdir()
    (config / "auth.json").write_text(json.dumps(auth))
    (config / "config.toml").write_text(_CODEX_CONFIG.format(url=url))
    return credential, {
        "CODEX_HOME": str(config),
        # After a 401 Codex tries to renew its login; that must come to our server too.
        "CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{url}/oauth/token",
    }


def _chatgpt_token(profile):
    """An unsigned JWT; Codex reads the plan and the account from it."""
    claims = {
        "email": f"{profile}@example.invalid",
        "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": profile},
    }
    parts = [json.dumps({"alg": "none"}), json.dumps(claims), "dummy"]
    return ".".join(base64.urlsafe_b64encode(p.encode()).decode().rstrip("=") for p in parts)
