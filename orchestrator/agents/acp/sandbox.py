"""Confines an ACP agent in two layers.

The agent itself needs its login and the network, so the outer layer only limits what it may write.
It is given a shell of ours, which puts each command into an inner layer that has neither.
"""

import os
import shlex
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.agents import file_access
from orchestrator.agents.driver import AgentCommand, AgentSetup
from orchestrator.system.sandbox import places
from orchestrator.system.sandbox.kinds import Access, Policy, choose

_SHELL = """\
#!/bin/sh
# The agent's own program may be a script that `env` starts with this shell.
case $1 in {worktree}/* | {tmp}/*) ;; /*) exec {real} "$@" ;; esac
# All processes of a command hold this pipe, which shows whether any still runs.
exec 9<>{pipe}
"""
_COMMAND = """\
export PATH={path} SHELL={shell} TMPDIR={tmp} TMPPREFIX={tmp}/zsh
unset {withheld}
exec {confined} "$@"
"""
_HIDE: Access = "hide"


class Places(NamedTuple):
    """Where an agent keeps its files. All but `login` are templates as in `system.sandbox`."""

    login: list[Path]
    # Its commands may read these entries of the login's main folder.
    shown: tuple[str, ...] = ()
    # It may also write these, and read these credentials of other programs.
    state: tuple[str, ...] = ()
    borrowed: tuple[str, ...] = ()
    # It would load these paths of the worktree, and has no switch against that.
    unwanted: tuple[str, ...] = ()


class AcpSandbox:
    def __init__(self, setup: AgentSetup, own: Places) -> None:
        self._setup, self._own = setup, own
        self._tmp, self._bin = file_access.temporary_folder(setup), setup.scratch / "bin"
        self.shell = str(self._bin / "bash")
        self._bin.mkdir(parents=True, exist_ok=True)
        file_access.make_folders(setup)
        for place in own.login if setup.is_confined else ():
            # A rule can cover only what exists.
            with suppress(OSError):
                place.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._pipe = Path(self._tmp, ".commands")
        self._pipe.unlink(missing_ok=True)
        os.mkfifo(self._pipe)
        self._commands = os.open(self._pipe, os.O_RDONLY | os.O_NONBLOCK)
        paths: dict[str, Access] = {"/": "write"}
        if setup.is_confined:
            paths = file_access.paths(setup, own.login, own.shown)
        elif setup.read_only:
            paths = {"/": "read"}
        self._for_commands = Policy(paths, network=setup.has_network)
        self._kind = choose(enabled=setup.is_confined)
        present = [name for name in own.unwanted if os.path.exists(setup.worktree / name)]
        # Only mounts can hide a file from the agent and still show it to the agent's commands.
        self.exposed = [] if self._kind.has_mounts else present
        covered = (setup.worktree / name for name in present if name not in self.exposed)
        self._covered = dict.fromkeys(map(os.path.realpath, covered), _HIDE)
        self.for_tools = Policy(paths | self._covered)

    def is_command_running(self) -> bool:
        try:
            return bool(os.read(self._commands, 4096))
        except BlockingIOError:
            return True

    def close(self) -> None:
        os.close(self._commands)

    def wrap(self, command: AgentCommand, *, trusts_shell: bool) -> AgentCommand:
        """With `trusts_shell`, the agent is known to run every command through our shell."""
        setup, search_path = self._setup, self._setup.env.get("PATH", os.defpath)
        sandbox, for_commands, for_agent = self._kind, self._for_commands, self._for_agent()
        if self._covered:
            worktree, whole = (
                os.path.realpath(setup.worktree),
                os.path.realpath(self._bin / "whole"),
            )
            os.makedirs(whole, exist_ok=True)
            for_agent = _mounting(for_agent, whole, worktree, writable=not setup.read_only)
            for_commands = _mounting(for_commands, worktree, whole, writable=not setup.read_only)
        # Where only one layer can be had, it goes where it is sure to catch the commands.
        inner, outer = sandbox.stacks or trusts_shell, sandbox.stacks or not trusts_shell
        # What the driver has added is the agent's own, and may hold a secret.
        added = [name for name, value in command.env.items() if setup.env.get(name) != value]
        withheld = [*added, *(setup.withheld if setup.is_confined else ())]
        # The agent's own git would run the programs that a command names in `.git/config`.
        for name in ("bash", "git") if setup.is_confined and inner else ("bash",):
            real = shutil.which(name, path=search_path) or f"/bin/{name}"
            confined = sandbox.wrap(for_commands, [real], setup.env, "exec").argv
            self._write_script(name, real, confined if inner else [real], withheld)
        program = shutil.which(command.argv[0], path=search_path) or command.argv[0]
        argv = [program, *command.argv[1:]]
        ours = {"PATH": f"{self._bin}:{search_path}", "SHELL": self.shell, "TMPDIR": self._tmp}
        if not outer:
            return AgentCommand(argv, command.env | ours)
        return AgentCommand(*sandbox.wrap(for_agent, argv, command.env | ours, "exec"))

    def _for_agent(self) -> Policy:
        own, env = self._own, self._setup.env
        state = list(filter(places.make, places.expanded(own.state, env)))
        opened = {os.path.realpath(path) for path in places.expanded(own.borrowed, env)}
        written = {os.path.realpath(path) for path in (*map(str, own.login), *state)}
        paths = {
            path: access
            for path, access in self.for_tools.paths.items()
            if not any(map(Path(path).is_relative_to, written))
            or Path(path).is_relative_to(os.path.realpath(self._setup.scratch))
        }
        # A cloud's tools write to their folder when they renew a token.
        return Policy(paths | dict.fromkeys(written | opened, "write"))

    def _write_script(self, name: str, real: str, argv: list[str], withheld: Iterable[str]) -> None:
        setup = self._setup
        values = {
            "worktree": os.path.realpath(setup.worktree),
            "tmp": self._tmp,
            "pipe": str(self._pipe),
            "real": real,
            "path": setup.env.get("PATH", os.defpath),
            "shell": setup.env.get("SHELL") or "/bin/sh",
        }
        quoted = {key: shlex.quote(value) for key, value in values.items()}
        names = " ".join(name for name in withheld if name.isascii() and name.isidentifier())
        script = (_SHELL if name == "bash" else "#!/bin/sh\n") + _COMMAND
        text = script.format(withheld=names or "CDPATH", confined=shlex.join(argv), **quoted)
        (self._bin / name).write_text(text, errors="surrogateescape")
        (self._bin / name).chmod(0o700)


def _mounting(policy: Policy, path: str, source: str, *, writable: bool) -> Policy:
    paths = {each: access for each, access in policy.paths.items() if each != path}
    if writable:
        return policy._replace(paths=paths, writable_mounts={path: source})
    return policy._replace(paths=paths, mounts={path: source})
