"""Whether a built-in agent's sandbox can start on this machine."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence

from orchestrator.agents.claude_sandbox import file_sandbox
from orchestrator.system.sandbox.policy import Policy

_WAY_OUT = "or, inside a container or a VM of its own, set `sandbox = false` in swarm.toml"
_ALLOW_NAMESPACES = "Allow unprivileged user namespaces (on Ubuntu, by an AppArmor profile)"
_NAMES = {"claude": "Claude Code", "codex": "Codex"}
# What the real CLI says in answer to `--version`.
_SIGNATURES = {"claude": "(Claude Code)", "codex": "codex-cli "}
_CLAUDE_NEEDS = {"bwrap": "bubblewrap", "socat": "socat"}
_PATIENCE_SECONDS = 20


def why_no_sandbox(kind: str, command: Sequence[str], env: Mapping[str, str]) -> str | None:
    """The cause and the remedy. None also for a missing CLI, or a program that stands in for it."""
    if kind not in _NAMES:
        return None
    cli = list(command or (kind,))
    try:
        if _SIGNATURES[kind] not in _run([*cli, "--version"], env).stdout:
            return None
        problem = _claude_problem(env) if kind == "claude" else _codex_problem(cli, env)
    except (OSError, subprocess.TimeoutExpired):
        # The login check reports a CLI that is missing or hangs.
        return None
    return problem and f"{_NAMES[kind]}'s sandbox cannot start: {problem}; {_WAY_OUT}"


def _claude_problem(env: Mapping[str, str]) -> str | None:
    if sys.platform == "darwin":
        return _try(["/usr/bin/sandbox-exec", "-p", "(version 1)(allow default)"], env)
    path = env.get("PATH")
    if missing := [
        name for tool, name in _CLAUDE_NEEDS.items() if not shutil.which(tool, path=path)
    ]:
        return f"it needs {' and '.join(missing)}. Run `apt install {' '.join(missing)}`"
    namespaces = ["--unshare-user", "--unshare-net", "--unshare-pid", "--proc", "/proc"]
    outer = ["bwrap", "--bind", "/", "/", "--dev", "/dev", *namespaces]
    inner = file_sandbox().wrap(Policy({"/": "read"}), ["/usr/bin/env"], env, "exec").argv
    return _try([*outer, *inner], env)


def _codex_problem(cli: Sequence[str], env: Mapping[str, str]) -> str | None:
    # In a home of its own, the user's configuration can neither break the trial nor be changed.
    with tempfile.TemporaryDirectory() as home:
        return _try([*cli, "sandbox", "--"], {**env, "CODEX_HOME": home})


def _try(sandbox: Sequence[str], env: Mapping[str, str]) -> str | None:
    done = _run([*sandbox, "/bin/sh", "-c", ":"], env)
    if not done.returncode:
        return None
    said = done.stderr.strip().rpartition("\n")[2].rstrip(".")
    remedy = "Run it outside any other sandbox" if sys.platform == "darwin" else _ALLOW_NAMESPACES
    return f"{said or f'it exited with {done.returncode}'}. {remedy}"


def _run(argv: Sequence[str], env: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        argv,
        env=env,
        cwd="/",
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=_PATIENCE_SECONDS,
    )
