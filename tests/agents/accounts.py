"""Dummy accounts that point the real CLIs at the model server."""

import base64
import json
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.agents.registry import kind_named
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
        return (str(CLI_FOLDER / self.kind), *getattr(kind_named(self.kind), "acp_arguments", ()))

    @property
    def settings(self):
        """Its table under [agents] in swarm.toml."""
        return {"acp" if self.command[1:] else "command": list(self.command)}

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
    credential, env = _LOG_IN[kind](profile, home, server.url, pays)
    env |= {"HOME": str(home), "TMPDIR": str(temporary)}
    return Account(kind, profile, credential, env, server)


def search_path(*first):
    """A PATH on which the agent CLIs are the pinned copies."""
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


def _log_in_gemini(profile, home, url, pays):
    credential = f"dummy-gemini-{profile}"
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"maxAttempts": 1},
        "model": {"name": "gemini-2.5-pro"},
    }
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    return credential, {"GEMINI_API_KEY": credential, "GOOGLE_GEMINI_BASE_URL": url}


def _log_in_opencode(profile, home, url, pays):
    credential = f"dummy-opencode-{profile}"
    model = {"limit": {"context": 200_000, "output": 8000}, "cost": {"input": 2, "output": 10}}
    provider = {
        "npm": "@ai-sdk/anthropic",
        "options": {"baseURL": f"{url}/v1"},
        "models": {"small": model, "large": model},
    }
    files = {
        ".config/opencode/opencode.json": {
            "model": "scripted/small",
            "provider": {"scripted": provider},
        },
        ".local/share/opencode/auth.json": {"scripted": {"type": "api", "key": credential}},
    }
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(json.dumps(content))
    return credential, {
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    }


def _log_in_copilot(profile, home, url, pays):
    credential = f"dummy-copilot-{profile}"
    return credential, {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_TYPE": "anthropic",
        "COPILOT_PROVIDER_BASE_URL": url,
        "COPILOT_PROVIDER_API_KEY": credential,
        "COPILOT_MODEL": "claude-sonnet-4.5",
        # It unpacks itself there, which takes seconds.
        "COPILOT_PKG_CACHE_HOME": str(CLI_FOLDER.parents[1] / "copilot"),
    }


_LOG_IN = {
    "claude": _log_in_claude,
    "codex": _log_in_codex,
    "gemini": _log_in_gemini,
    "opencode": _log_in_opencode,
    "copilot": _log_in_copilot,
}
