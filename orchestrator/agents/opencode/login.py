"""Says where OpenCode keeps its logins, and which of its providers a lane will use."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from orchestrator.agents.fields import Json, table, tables, text
from orchestrator.agents.kind import Credentials, Login, is_key_name, shown_url
from orchestrator.agents.program import Program
from orchestrator.agents.user_files import parse_settings, read_settings_file
from orchestrator.system.sandbox.places import expanded

CREDENTIALS = Credentials(
    folder_variable="XDG_DATA_HOME",
    templates=("$XDG_DATA_HOME/opencode", "$XDG_CONFIG_HOME/opencode", "$OPENCODE_CONFIG_DIR"),
    prefixes=("OPENCODE_",),
    selectors=("OPENCODE_API_KEY", "OPENCODE_AUTH_CONTENT"),
    provider_variables=r"OPENCODE_CONFIG(_CONTENT|_DIR)?|\w+_BASE_URL",
    gateways=r"\w+_BASE_URL",
    login_files=("opencode/auth.json",),
)
# Left to itself, it would send the code to whichever free model it lists first.
NO_MODEL = "no model is chosen, and so no provider"
NAME_A_MODEL = 'set model = "provider/model" under [agents.opencode]'
_FILES = (
    *(f"$XDG_CONFIG_HOME/opencode/{name}" for name in ("config.json", "opencode.json")),
    *("$XDG_CONFIG_HOME/opencode/opencode.jsonc", "$OPENCODE_CONFIG"),
    *(
        f"{folder}/opencode.{extension}"
        for folder in ("$HOME/.opencode", "$OPENCODE_CONFIG_DIR")
        for extension in ("json", "jsonc")
    ),
)
_REFERENCE = re.compile(r"\{env:(\w+)\}")


def chosen_model(env: Mapping[str, str], model: str | None) -> str | None:
    """Return the model that is named, else the user's default, else the one they last picked."""
    if model := model or _filled(text(_configuration(env).get("model")), env):
        return model
    [state] = expanded(["$XDG_STATE_HOME/opencode/model.json"], env)
    recent = tables(read_settings_file(Path(state)).get("recent"))
    return f"{recent[0].get('providerID')}/{recent[0].get('modelID')}" if recent else None


def describe_provider(env: Mapping[str, str], model: str) -> Json:
    """Return the entry of the model's provider: the user's own, over that of OpenCode's list."""
    name = model.partition("/")[0]
    [cache] = expanded(["$OPENCODE_MODELS_PATH|$XDG_CACHE_HOME/opencode/models.json"], env)
    try:
        listed = table(table(json.loads(Path(cache).read_bytes())).get(name))
    except (OSError, ValueError):
        listed = {}
    return merged(listed, table(table(_configuration(env).get("provider")).get(name)))


def endpoint(env: Mapping[str, str], model: str | None = None) -> str:
    if (model := chosen_model(env, model)) is None:
        return "no provider"
    name, variable = model.partition("/")[0], gateway_variable(env, model)
    url = env[variable] if variable else _configured_url(env, model)
    return f"{name} ({shown_url(url)})" if url else f"the provider {name}"


def gateway_variable(env: Mapping[str, str], model: str) -> str | None:
    """Return the variable that gives the provider's address, which its settings would win over."""
    if _configured_url(env, model):
        return None
    names = (f"{_as_variable(name)}_BASE_URL" for name in provider_names(env, model))
    return next(filter(env.get, names), None)


def provider_names(env: Mapping[str, str], model: str) -> list[str]:
    """Return the provider's name, and that of the library through which it is reached."""
    library = text(describe_provider(env, model).get("npm")).partition("/")[2]
    return list(filter(None, (model.partition("/")[0], library)))


def provider_env(env: Mapping[str, str]) -> list[str]:
    model = chosen_model(env, None)
    names = [name for name in env if name.startswith("OPENCODE_CONFIG")]
    if model:
        names += [*_variables(env, model), gateway_variable(env, model) or ""]
    return sorted({name for name in names if env.get(name)})


def paying_keys(env: Mapping[str, str], model: str | None = None) -> set[str]:
    if (model := chosen_model(env, model)) is None:
        return set()
    options = table(describe_provider(env, model).get("options"))
    saved = table(_saved_logins(env).get(model.partition("/")[0]))
    if key := _filled(text(options.get("apiKey")), env) or text(saved.get("key")):
        return {key}
    names = () if saved else filter(is_key_name, _variables(env, model))
    return {env[name] for name in names if env.get(name)}


def read_login(program: Program) -> Login:
    env = program.env
    if (model := chosen_model(env, program.model)) is None:
        return Login(logged_in=False, problem=NO_MODEL, fix=NAME_A_MODEL)
    name, options = model.partition("/")[0], table(describe_provider(env, model).get("options"))
    saved = _saved_logins(env)
    if _filled(text(options.get("apiKey")), env):
        return Login(logged_in=True, pays="key", credential="the API key of its settings")
    if table(saved.get(name)).get("type") == "oauth":
        return Login(logged_in=True, pays="subscription")
    if name in saved:
        return Login(logged_in=True, pays="key", credential="the API key of its login")
    if variable := next(filter(env.get, _variables(env, model)), None):
        return Login(logged_in=True, pays="key", credential=f"the credential in {variable}")
    if (options.get("baseURL") and not options.get("apiKey")) or name == "opencode":
        return Login(logged_in=True, credential="no key")
    fix = f"{program.shell_line('XDG_DATA_HOME', 'auth', 'login')}, or put its key in `env`"
    return Login(problem=f"no login was found for its provider {name}", fix=fix)


def merged(old: Json, new: Json) -> Json:
    both = {k: v for k, v in new.items() if isinstance(v, dict) and isinstance(old.get(k), dict)}
    return old | new | {key: merged(old[key], value) for key, value in both.items()}


def _saved_logins(env: Mapping[str, str]) -> Json:
    saved = parse_settings(env.get("OPENCODE_AUTH_CONTENT", ""))
    return saved or read_settings_file(CREDENTIALS.places(env)[0] / "auth.json")


def _configured_url(env: Mapping[str, str], model: str) -> str:
    provider = describe_provider(env, model)
    own = _filled(text(table(provider.get("options")).get("baseURL")), env)
    return own or _filled(text(provider.get("api")), env)


def _as_variable(name: str) -> str:
    return re.sub(r"\W", "_", name.upper())


def _configuration(env: Mapping[str, str]) -> Json:
    found: Json = {}
    for path in expanded(_FILES, env):
        found = merged(found, read_settings_file(Path(path)))
    return merged(found, parse_settings(env.get("OPENCODE_CONFIG_CONTENT", "")))


def _variables(env: Mapping[str, str], model: str) -> list[str]:
    """Return the variables from which the model's provider takes its key or its address."""
    provider, name = describe_provider(env, model), model.partition("/")[0]
    listed = provider.get("env")
    usual = f"{_as_variable(name)}_API_KEY"
    named = _REFERENCE.findall(json.dumps(provider.get("options")))
    return [*named, *(map(text, listed) if isinstance(listed, list) else [usual])]


def _filled(value: str, env: Mapping[str, str]) -> str:
    return _REFERENCE.sub(lambda found: env.get(found[1], ""), value)
