"""Says what a command may reach, and chooses the best sandbox that can enforce it."""

import errno
import functools
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, Literal, NamedTuple

from orchestrator.errors import BadInput, CommandError
from orchestrator.system.sandbox import CANNOT_START

Access = Literal["hide", "read", "write"]
# What becomes of the processes that a command leaves: they `end` with it, they `stay` until the
# caller ends them, or, with `exec`, the caller is their parent and sees to them itself.
Lifetime = Literal["end", "stay", "exec"]

Argv = Sequence[str]
Env = Mapping[str, str]
# A rule is an access, a path and a source.
Rule = tuple[str, str, str]
WAY_OUT = "inside a container or a VM of its own, set `sandbox = false` in swarm.toml"
_TMP = os.path.realpath("/tmp")
_LAUNCHER = (
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "from orchestrator.system.sandbox.launcher import main; main()"
)


class Policy(NamedTuple):
    # The keys are real paths. The longest one that contains a file decides its access.
    paths: Mapping[str, Access]
    # This is the command's own temporary folder. Without one it shares the machine's.
    tmp: str | None = None
    network: bool = True
    # These are the variables to set, and the names of those to remove.
    variables: Mapping[str, str] = {}
    withheld: tuple[str, ...] = ()
    # A sandbox with mounts shows these folders in another place, and adds these links there.
    mounts: Mapping[str, str] = {}
    links: Mapping[str, str] = {}
    writable_mounts: Mapping[str, str] = {}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Policy":
        return cls(**{**stored, "withheld": tuple(stored["withheld"])})

    def access(self, path: PurePath) -> Access:
        found = (self.paths.get(str(each)) for each in (path, *path.parents))
        return next(filter(None, found), "read")

    def having(self, access: Access) -> list[str]:
        return [path for path, given in self.paths.items() if given == access]

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in env.items() if name not in self.withheld}
        return {**kept, **self.variables}


class ConfinedCommand(NamedTuple):
    argv: list[str]
    env: dict[str, str]


class NoSandbox(CommandError):
    """The command never ran, so nobody's work may be blamed."""


class Opening:
    """The start of a command's output, which shows whether its sandbox has started."""

    def __init__(self) -> None:
        self._text = bytearray()

    def feed(self, chunk: bytes) -> None:
        self._text += chunk[: 1000 - len(self._text)]

    def require_sandbox(self, exit_code: int | None) -> None:
        if exit_code and self._text.startswith(CANNOT_START.encode()):
            said = self._text.decode(errors="replace").strip()
            raise NoSandbox(said.removeprefix("swarmlead: "))


class Sandbox:
    """The base class, which confines nothing: commands run with the developer's rights."""

    name = "none"
    confines = has_mounts = has_private_network = False
    # Whether a program that makes a sandbox of its own can start inside this one.
    nests = True
    # Whether a stricter policy can be laid on a process that is inside this one already.
    stacks = True

    def wrap(self, policy: Policy, argv: Argv, env: Env, lifetime: Lifetime) -> ConfinedCommand:
        return ConfinedCommand(list(argv), policy.environment(env))


class Namespaces(Sandbox):
    name = "namespaces"
    confines = has_mounts = has_private_network = True

    def wrap(self, policy: Policy, argv: Argv, env: Env, lifetime: Lifetime) -> ConfinedCommand:
        env, paths = policy.environment(env), _existing(policy.paths)
        sources = {path: path for path in paths}
        if policy.tmp and paths.get(_TMP) != "write":
            # A private /tmp, because Java and many scripts ignore TMPDIR. Of the real one it
            # shows what this command has been told about.
            mentions = "\n".join([*paths, *argv, *env.values(), sys.prefix])
            named = (f"{_TMP}/{name}" for name in re.findall(r"/tmp/([^/\s:;'\"]+)", mentions))
            shown = {os.path.realpath(path) for path in named if os.path.exists(path)}
            shown = {path for path in shown if os.path.dirname(path) == _TMP}
            paths = {**dict.fromkeys(shown, "read"), **paths, _TMP: "write"}
            sources |= {path: path for path in shown} | {_TMP: policy.tmp}
            # It is not /tmp itself, where a tool's usual folder may be one of those shown.
            with suppress(FileExistsError):
                os.makedirs(f"{policy.tmp}/swarmlead-tmp")
            env["TMPDIR"] = f"{_TMP}/swarmlead-tmp"
        elif policy.tmp:
            os.makedirs(policy.tmp, exist_ok=True)
            env["TMPDIR"] = _TMP
        sources |= {path: os.devnull for path, access in paths.items() if access == "hide"}
        rules: list[Rule] = [(access, path, sources[path]) for path, access in paths.items()]
        rules += [("read", path, source) for path, source in policy.mounts.items()]
        rules += [("write", path, source) for path, source in policy.writable_mounts.items()]
        rules += [("link", path, target) for path, target in policy.links.items()]
        network = "" if policy.network else f"{policy.tmp}.network" if policy.tmp else "-"
        return ConfinedCommand(_launcher(self.name, lifetime, network, rules, argv, env), env)


class Landlock(Sandbox):
    name = "landlock"
    confines, nests = True, False

    def wrap(self, policy: Policy, argv: Argv, env: Env, lifetime: Lifetime) -> ConfinedCommand:
        paths, env = _with_shared_tmp(policy, env)
        rules: list[Rule] = [(access, path, path) for path, access in paths.items()]
        return ConfinedCommand(_launcher(self.name, lifetime, "", rules, argv, env), env)


class Seatbelt(Sandbox):
    name = "seatbelt"
    confines = has_private_network = True
    nests = stacks = False

    def wrap(self, policy: Policy, argv: Argv, env: Env, lifetime: Lifetime) -> ConfinedCommand:
        paths, env = _with_shared_tmp(policy, env)
        lines, parameters = ["(version 1)", "(allow default)"], []
        if not policy.network:
            lines.append('(deny network-outbound (remote ip "*:*"))')
            lines.append('(allow network-outbound (remote ip "localhost:*"))')
        # The last rule that matches wins. Paths are parameters, so that they stay text.
        for number, path in enumerate(sorted(paths)):
            parameters.append(f"-DP{number}={path}")
            where = f'(subpath (param "P{number}"))'
            reading = "deny" if paths[path] == "hide" else "allow"
            writing = "allow" if paths[path] == "write" else "deny"
            lines += [f"({reading} file-read-data {where})", f"({writing} file-write* {where})"]
            lines.append(f"({reading} network-outbound (remote unix-socket {where}))")
        _require_program(argv[0], env)
        confined = ["/usr/bin/sandbox-exec", "-p", "\n".join(lines), *parameters, *argv]
        return ConfinedCommand(confined, env)


KINDS = {kind.name: kind() for kind in (Sandbox, Namespaces, Landlock, Seatbelt)}


def choose(*, enabled: bool, network: bool = True) -> Sandbox:
    """Raise `BadInput`, with the remedy, if this machine cannot enforce these settings."""
    if not enabled:
        return KINDS["none"]
    problems = []
    for name in ("seatbelt",) if sys.platform == "darwin" else ("namespaces", "landlock"):
        if not (network or KINDS[name].has_private_network):
            problems.append(f"{name} cannot enforce `sandbox.network = false`")
        elif problem := why_unusable(name):
            problems.append(f"{name}: {problem}")
        else:
            return KINDS[name]
    # The cause may pass, and a lead lives long.
    _try_out.cache_clear()
    remedy = "Allow unprivileged user namespaces, or use Linux 6.2 or later with Landlock on; or, "
    remedy = "Run it outside any other sandbox; or, " if sys.platform == "darwin" else remedy
    raise BadInput(f"no sandbox can start here ({'; '.join(problems)}). {remedy}{WAY_OUT}")


def why_unusable(name: str) -> str | None:
    return _try_out(name)


@functools.cache
def _try_out(name: str) -> str | None:
    import subprocess

    policy = Policy({"/": "read", "/etc": "hide"})
    argv, env = KINDS[name].wrap(policy, ["/bin/sh", "-c", ":"], os.environ, "exec")
    try:
        done = subprocess.run(argv, env=env, cwd="/", capture_output=True, errors="replace")
    except OSError as error:
        return str(error)
    said = done.stderr.strip().rpartition(CANNOT_START)[2]
    return (said or f"it exited with {done.returncode}") if done.returncode else None


def _existing(paths: Mapping[str, Access]) -> dict[str, Access]:
    devices: dict[str, Access] = {"/": "read", "/dev": "write", "/proc": "write"}
    return {path: access for path, access in {**devices, **paths}.items() if os.path.exists(path)}


def _with_shared_tmp(policy: Policy, env: Env) -> tuple[dict[str, Access], dict[str, str]]:
    """Return paths and variables that grant the machine's /tmp, unless it holds a guarded path."""
    paths, env = _existing(policy.paths), policy.environment(env)
    if policy.tmp:
        guarded = [path for path, access in paths.items() if access != "write"]
        shared = {_TMP, os.path.realpath(env.get("TMPDIR") or _TMP)}
        if any(Path(path).is_relative_to(folder) for path in guarded for folder in shared):
            os.makedirs(policy.tmp, exist_ok=True)
            shared, env["TMPDIR"] = {policy.tmp}, policy.tmp
        paths |= dict.fromkeys(shared, "write")
    return paths, env


def _launcher(
    kind: str, lifetime: Lifetime, network: str, rules: list[Rule], argv: Argv, env: Env
) -> list[str]:
    _require_program(argv[0], env)
    words = [word for rule in sorted(rules, key=lambda rule: rule[1]) for word in rule]
    # Python is isolated, or PYTHONPATH could run a workspace's code before the sandbox is up.
    python = [sys.executable, "-I", "-S", "-c", _LAUNCHER, str(Path(__file__).parents[3])]
    return [*python, kind, lifetime, network, *words, "--", *argv]


def _require_program(program: str, env: Mapping[str, str]) -> None:
    """Fail as starting it without a sandbox would. A relative path is left to the launcher."""
    import shutil

    is_relative = os.sep in program and not os.path.isabs(program)
    if not is_relative and shutil.which(program, path=env.get("PATH")) is None:
        number = errno.EACCES if os.path.exists(program) else errno.ENOENT
        raise OSError(number, os.strerror(number), program)
