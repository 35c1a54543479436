"""Says where Copilot CLI keeps its login, whom it sends requests to, and with what credential."""

from collections.abc import Mapping

from orchestrator.agents.kind import Credentials, Login, shown_url
from orchestrator.agents.program import Program
from orchestrator.agents.user_files import read_settings_file

_TOKENS = ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
_PROVIDER_KEYS = tuple(
    f"COPILOT_PROVIDER_{name}" for name in ("BEARER_TOKEN", "API_KEY_COMMAND", "API_KEY")
)
CREDENTIALS = Credentials(
    folder_variable="COPILOT_HOME",
    default_places=(".copilot",),
    prefixes=("COPILOT_", "GITHUB_COPILOT_"),
    keys={"COPILOT_GITHUB_TOKEN": "token"},
    selectors=(*_TOKENS, *_PROVIDER_KEYS),
    provider_variables=r"COPILOT_(PROVIDER_BASE_URL|GH_HOST|API_URL)",
    companions=r"COPILOT_(PROVIDER_\w+|MODEL|OFFLINE|GITHUB_TOKEN)",
    shared_keys=_TOKENS[1:],
    login_files=("config.json",),
)


def endpoint(env: Mapping[str, str], model: str | None = None) -> str:
    if url := env.get("COPILOT_PROVIDER_BASE_URL") or env.get("COPILOT_API_URL"):
        return shown_url(url)
    return f"GitHub Copilot at {env.get('COPILOT_GH_HOST') or env.get('GH_HOST') or 'github.com'}"


def paying_keys(env: Mapping[str, str], model: str | None = None) -> set[str]:
    names = _PROVIDER_KEYS if env.get("COPILOT_PROVIDER_BASE_URL") else _TOKENS
    return set([env[name] for name in names if env.get(name)][:1])


def read_login(program: Program) -> Login:
    env = program.env
    if env.get("COPILOT_PROVIDER_BASE_URL"):
        if key := next(filter(env.get, _PROVIDER_KEYS), None):
            return Login(logged_in=True, pays="key", credential=f"the key from {key}")
        return Login(logged_in=True, credential="no key")
    if token := next(filter(env.get, _TOKENS), None):
        return Login(logged_in=True, pays="subscription", credential=f"the token in {token}")
    saved = read_settings_file(CREDENTIALS.places(env)[0] / "config.json")
    if saved.get("loggedInUsers") or saved.get("logged_in_users"):
        return Login(logged_in=True, pays="subscription")
    problem = "it has no login of its own, so it works only if `gh` is logged in"
    return Login(problem=problem, fix=program.shell_line("COPILOT_HOME", "login"))
