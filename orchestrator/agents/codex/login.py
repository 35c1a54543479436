"""Says where Codex keeps its login, and asks it whether it is logged in."""

import shlex
import tomllib
from collections.abc import Mapping
from pathlib import Path

from orchestrator.agents.fields import Json, table, text
from orchestrator.agents.kind import Credentials, Login, Payment, logged_out, login_unknown
from orchestrator.agents.program import Program

CREDENTIALS = Credentials(
    folder_variable="CODEX_HOME",
    default_places=(".codex",),
    prefixes=("OPENAI_", "AZURE_OPENAI_", "CODEX_", "CHATGPT_"),
    keys={"CODEX_API_KEY": "api"},
    login_files=("auth.json",),
)
_PAYMENTS: dict[str, Payment] = {"using ChatGPT": "subscription", "API key": "key"}


def read_login(program: Program) -> Login:
    if variable := text(_provider(program.env).get("env_key")):
        if program.env.get(variable):
            return Login(logged_in=True, pays="key")
        problem = f"its model provider needs {variable}"
        fix = f"set {variable} in this account's `env`"
        return Login(logged_in=False, problem=problem, fix=fix)
    if program.env.get("CODEX_API_KEY"):
        return Login(logged_in=True, pays="key")
    answer = program.run("login", "status")
    # This text shows part of the key, so it is never passed on.
    said = answer.stdout + answer.stderr
    if answer.returncode == 0:
        pays = next((way for words, way in _PAYMENTS.items() if words in said), None)
        return Login(logged_in=True, pays=pays)
    log_in = program.shell_line("CODEX_HOME", "login")
    if "Not logged in" in said:
        return logged_out(log_in)
    if (home := program.env.get("CODEX_HOME")) and not Path(home).exists():
        return logged_out(f"mkdir -p {shlex.quote(home)} && {log_in}")
    return login_unknown(program.shell_line("CODEX_HOME", "login", "status"))


def _provider(env: Mapping[str, str]) -> Json:
    [home] = CREDENTIALS.places(env)
    try:
        config = tomllib.loads((home / "config.toml").read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    return table(table(config.get("model_providers")).get(text(config.get("model_provider"))))
