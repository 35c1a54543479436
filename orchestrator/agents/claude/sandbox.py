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

from orchestrator.agents import file_access
from orchestrator.agents.claude.login import CREDENTIALS
from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.fields import Json
from orchestrator.agents.program import Program, try_sandbox
from orchestrator.system.sandbox.kinds import KINDS, Access, Policy, Sandbox, why_unusable

# Commands need these parts of the login folder: the shell's set-up, skills, and the program.
_NEEDED = ("shell-snapshots", "skills", "plugins", "local")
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
    return CREDENTIALS.places(setup.env)[0]


def path_access(setup: AgentSetup) -> dict[str, Access]:
    return file_access.paths(setup, CREDENTIALS.places(setup.env), _NEEDED)


def file_sandbox() -> Sandbox:
    return KINDS["landlock" if why_unusable("namespaces") else "namespaces"]


def sandbox_problem(program: Program) -> str | None:
    # Another program that stands in for Claude Code has no sandbox to try.
    if "(Claude Code)" not in program.run("--version", cwd="/").stdout:
        return None
    env, packages = program.env, {"bwrap": "bubblewrap", "socat": "socat"}
    if sys.platform == "darwin":
        return try_sandbox(["/usr/bin/sandbox-exec", "-p", "(version 1)(allow default)"], env)
    path = env.get("PATH")
    if missing := [name for tool, name in packages.items() if not shutil.which(tool, path=path)]:
        return f"it needs {' and '.join(missing)}. Run `apt install {' '.join(missing)}`"
    namespaces = ["--unshare-user", "--unshare-net", "--unshare-pid", "--proc", "/proc"]
    outer = ["bwrap", "--bind", "/", "/", "--dev", "/dev", *namespaces]
    inner = file_sandbox().wrap(Policy({"/": "read"}), ["/usr/bin/env"], env, "exec").argv
    return try_sandbox([*outer, *inner], env)


def prepare(setup: AgentSetup) -> Json:
    """Write what the sandbox needs, and give Claude Code's settings for it."""
    with suppress(OSError):
        # Claude Code would make these folders too late for the sandbox's rules to cover them.
        login_folder(setup).mkdir(mode=0o700, exist_ok=True)
        (login_folder(setup) / _NEEDED[0]).mkdir(exist_ok=True)
    paths = path_access(setup)
    hosts = "allowedDomains" if setup.has_network else "deniedDomains"
    files: Json = {
        "allowWrite": file_access.with_access(paths, "write"),
        "denyWrite": [os.path.realpath(setup.worktree)] if setup.read_only else [],
        "denyRead": file_access.with_access(paths, "hide"),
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
    env = {"CLAUDE_CODE_TMPDIR": file_access.temporary_folder(setup)}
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
    """Write the script through which Claude Code runs each command, and return its variables."""
    shell = setup.env.get("SHELL", "")
    if os.path.basename(shell) not in ("bash", "zsh") or not os.path.isfile(shell):
        shell = shutil.which("bash", path=setup.env.get("PATH")) or "/bin/bash"
    confined = file_sandbox().wrap(Policy(paths), [shell, "-c"], setup.env, "exec").argv
    script = _PREFIX.format(
        shell=shlex.quote(shell),
        tmp=shlex.quote(file_access.temporary_folder(setup)),
        withheld=" ".join([*_withheld(setup), "CLAUDE_CODE_SHELL_PREFIX"]),
        confined=shlex.join(confined),
    )
    prefix = setup.scratch / "confine"
    prefix.write_text(script, errors="surrogateescape")
    prefix.chmod(0o700)
    return {"CLAUDE_CODE_SHELL": shell, "CLAUDE_CODE_SHELL_PREFIX": str(prefix)}
