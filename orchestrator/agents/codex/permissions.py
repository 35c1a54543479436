"""Translates an attempt's grants into Codex's configuration for one run."""

import hashlib
import json
import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from orchestrator.agents import file_access
from orchestrator.agents.codex import removal_hook
from orchestrator.agents.codex.login import CREDENTIALS
from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.fields import Json

# How to say no to each request that takes a no. Any other request gets an error.
REFUSALS: dict[str, Json] = {
    "item/commandExecution/requestApproval": {"decision": "decline"},
    "item/fileChange/requestApproval": {"decision": "decline"},
    "item/permissions/requestApproval": {"permissions": {}, "scope": "turn"},
    "mcpServer/elicitation/request": {"action": "decline"},
}

_PROFILE = "swarmlead"
# Commands need these parts of the login folder: `apply_patch`, skills, and the program.
_NEEDED = ("tmp", "skills", "plugins", "packages")
# Unless told otherwise, Codex locks these in each writable folder, or puts empty ones there.
_GUARDED = (".git", ".agents", ".aws", ".codex")


def configuration(setup: AgentSetup) -> Json:
    """Return settings with dotted keys, as `codex -c` takes them, and make the folders named."""
    # The user's policy may drop inherited variables; the lane's commands need these.
    variables = {name: value for name, value in setup.env.items() if name.startswith("SWARMLEAD_")}
    config: Json = {
        "approval_policy": "never",
        # A login shell may reset PATH, and lose `swarmlead` and the project's tools.
        "allow_login_shell": False,
        "default_permissions": ":danger-full-access",
        **_removal_hook(),
    }
    if not (setup.has_network or setup.bypass):
        config["web_search"] = "disabled"
    if setup.read_only:
        # Nothing in the folder under review, and no memory of a lane, may instruct its reviewer.
        config |= {"project_doc_max_bytes": 0, "features.memories": False}
    if setup.is_confined:
        file_access.make_folders(setup)
        config |= _sandbox(setup)
        variables["TMPDIR"] = file_access.temporary_folder(setup)
        variables["TMPPREFIX"] = f"{variables['TMPDIR']}/zsh"
        # Secrets are set to nothing, because a list of names to drop would replace the user's list.
        variables |= dict.fromkeys(filter(str.isidentifier, setup.withheld), "")
    return config | {f"shell_environment_policy.set.{name}": v for name, v in variables.items()}


def _sandbox(setup: AgentSetup) -> Json:
    [login] = CREDENTIALS.places(setup.env)
    worktree = os.path.realpath(setup.worktree)
    with suppress(OSError):
        # Codex would make these folders too late for the sandbox's rules to cover them.
        for name in ("tmp", "sessions"):
            (login / name).mkdir(exist_ok=True)
    paths = file_access.paths(setup, [login], _NEEDED)
    # Inside a denied folder Codex can open a path for writing, but not for reading alone.
    readable = [Path(path) for path in file_access.with_access(paths, "read")]
    hidden = file_access.hidden_around(paths, readable)
    files: dict[str, str] = {name: "deny" for path in hidden for name in _as_patterns(str(path))}
    files |= {path: access for path, access in paths.items() if access != "hide"}
    # One denied path also keeps what the user's own rules allow inside the sandbox.
    files |= dict.fromkeys(_as_patterns(os.path.realpath(login / "auth.json")), "deny")
    for folder in file_access.with_access(paths, "write"):
        for name in _GUARDED:
            path = os.path.join(folder, name)
            # What exists stays locked outside the worktree, and so does Codex's configuration.
            is_the_lanes = folder == worktree and name != ".codex" and not os.path.islink(path)
            if is_the_lanes or not os.path.lexists(path):
                files.setdefault(path, "write")
    network = {"enabled": True, "allow_local_binding": True}
    return {
        "default_permissions": _PROFILE,
        f"permissions.{_PROFILE}": {"filesystem": files, "network": network},
        # With its network off, Codex forbids the socket calls that threads and loopback need.
        # Behind a proxy that allows no host, a command has a loopback of its own instead.
        "features.network_proxy": not setup.has_network,
        # A shell snapshot would show commands the CLI's own variables, including secrets.
        "features.shell_snapshot": False,
    }


def _as_patterns(path: str) -> list[str]:
    """Escape a path's wildcards. Codex then reads it as a pattern, which matches only files."""
    escaped = re.sub(r"[*?\[\]]", r"[\g<0>]", path)
    return [path] if escaped == path else [escaped, f"{escaped}/**"]


def _removal_hook() -> Json:
    command = shlex.join([sys.executable, "-I", "-S", removal_hook.__file__])
    hook = {"type": "command", "command": command, "timeout": 60, "async": False}
    group = {"matcher": "Bash", "hooks": [hook]}
    # Codex skips a hook unless its hash is on record. This trusts no other hook.
    record = {"event_name": "pre_tool_use", **group}
    spelled = json.dumps(record, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    trust = {"trusted_hash": f"sha256:{hashlib.sha256(spelled.encode()).hexdigest()}"}
    return {
        "features.hooks": True,
        "hooks.PreToolUse": [group],
        "hooks.state": {"/<session-flags>/config.toml:pre_tool_use:0:0": trust},
    }
