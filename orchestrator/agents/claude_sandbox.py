"""Sets up the sandbox around Claude Code's commands.

On Linux its own file rules cannot be loosened enough: they lock `.git/config`, and fill the
worktree with device files on which formatters and `git add` fail. There Claude Code confines
the network, Unix sockets and processes, and our sandbox, inside that one, confines files.
"""

import os
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from orchestrator.agents import grants, reach
from orchestrator.agents.credentials import own_login_places
from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.fields import Json
from orchestrator.system.sandbox.kinds import KINDS, Sandbox, why_unusable
from orchestrator.system.sandbox.policy import Access, Policy

# What commands use of the login folder: their shell's set-up, skills, and the program itself.
NEEDED = ("shell-snapshots", "skills", "plugins", "local")
# The CLI's own TMPDIR holds its sandbox's sockets, whose paths may have about 100 bytes.
_LONGEST_SOCKET_FOLDER = 60

_PREFIX = """\
#!/bin/sh
# The user's own hooks and MCP servers come this way too, and only they have this variable.
if [ -z "$SANDBOX_RUNTIME" ] && [ -n "$CLAUDE_PROJECT_DIR" ]; then exec {shell} -c "$1"; fi
export TMPDIR={tmp} TMPPREFIX={tmp}/zsh
unset {withheld}
exec {confined} "$1"
"""


def login_folder(setup: AgentSetup) -> Path:
    return own_login_places("claude", setup.env)[0]


def file_sandbox() -> Sandbox:
    return KINDS["landlock" if why_unusable("namespaces") else "namespaces"]


def prepare(setup: AgentSetup) -> Json:
    """Write what the sandbox needs, and give Claude Code's settings for it."""
    with suppress(OSError):
        # Claude Code makes it only after these rules are fixed.
        login_folder(setup).mkdir(mode=0o700, exist_ok=True)
        (login_folder(setup) / NEEDED[0]).mkdir(exist_ok=True)
    paths = reach.paths(setup, [login_folder(setup) / name for name in NEEDED])
    hosts = "allowedDomains" if grants.has_network(setup) else "deniedDomains"
    files: Json = {
        "allowWrite": reach.having(paths, "write"),
        "denyWrite": [os.path.realpath(setup.worktree)] if setup.read_only else [],
        "denyRead": reach.having(paths, "hide"),
        "allowRead": [path for path, access in paths.items() if access != "hide" and path != "/"],
    }
    sandbox: Json = {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": False,
        "network": {hosts: ["*"], "strictAllowlist": True},
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in _withheld(setup)]},
        "filesystem": files,
    }
    env = {"CLAUDE_CODE_TMPDIR": reach.temporary_folder(setup)}
    if len(os.fsencode(setup.env.get("TMPDIR", ""))) > _LONGEST_SOCKET_FOLDER:
        env["TMPDIR"] = "/tmp"
    if sys.platform == "darwin":
        sandbox["network"]["allowLocalBinding"] = True
    else:
        files["disabled"] = sandbox["allowNestedUserNamespaces"] = True
        env |= _write_prefix(setup, paths)
    return {"sandbox": sandbox, "env": env}


def _withheld(setup: AgentSetup) -> list[str]:
    return [name for name in setup.withheld if name.isascii() and name.isidentifier()]


def _write_prefix(setup: AgentSetup, paths: dict[str, Access]) -> dict[str, str]:
    """Claude Code gives this program each command, as one argument in its shell's syntax."""
    shell = setup.env.get("SHELL", "")
    if os.path.basename(shell) not in ("bash", "zsh") or not os.path.isfile(shell):
        shell = shutil.which("bash", path=setup.env.get("PATH")) or "/bin/bash"
    confined = file_sandbox().wrap(Policy(paths), [shell, "-c"], setup.env, "exec").argv
    prefix = setup.scratch / "confine"
    prefix.write_text(
        _PREFIX.format(
            shell=shlex.quote(shell),
            tmp=shlex.quote(reach.temporary_folder(setup)),
            withheld=" ".join([*_withheld(setup), "CLAUDE_CODE_SHELL_PREFIX"]),
            confined=shlex.join(confined),
        ),
        errors="surrogateescape",
    )
    prefix.chmod(0o700)
    return {"CLAUDE_CODE_SHELL": shell, "CLAUDE_CODE_SHELL_PREFIX": str(prefix)}
