"""Claude Code or Codex, told by the scripted model server to do each task with plain commands."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.replay import habits
from benchmarks.replay.environment import offline_variables, without_agents
from benchmarks.replay.history import History
from benchmarks.replay.result import Ran
from benchmarks.replay.scripted import APPLY, Job
from orchestrator.errors import BadInput
from tests.agents.accounts import make_account
from tests.agents.model_server import ModelServer, Request
from tests.agents.script import Say, Shell, Step, Tool

_IDENTITY = "[user]\nname = Developer\nemail = developer@localhost\n"
_PATIENCE_MS = 600_000
_STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)", re.M)
_EXIT_CODE = re.compile(r"^(?:Exit code|Process exited with code) (\d+)", re.M)


class RealCli:
    def __init__(self, kind: str, history: History, checks: list[str] | None) -> None:
        self.name, self._history, self._checks = kind, history, checks
        self.ran: list[Ran] = []
        self._scripts: dict[Job, list[str]] = {}
        self._recorded: set[str] = set()

    @contextmanager
    def ready(self, folder: Path) -> Iterator[dict[str, str]]:
        with closing(ModelServer()) as server:
            self._account = account = make_account(self.name, "default", folder, server)
            account.script(self._next_step)
            Path(account.env["HOME"], ".gitconfig").write_text(_IDENTITY)
            (folder / "bin").mkdir()
            (folder / "bin" / self.name).symlink_to(account.command[0])
            path = os.pathsep.join([str(folder / "bin"), without_agents(folder / "path")])
            yield offline_variables() | account.env | {"PATH": path}

    def take_on(self, jobs: list[Job], drafted: Mapping[str, Any]) -> dict[str, Any]:
        gate, setup = drafted["test"], drafted.get("install")
        for job in jobs:
            checks = self._checks or list(habits.checks(self._history, job.commit, gate))
            if not checks:
                raise BadInput("no single test or formatter is known here; give them as --command")
            stale = habits.changes_dependencies(self._history, job.commit)
            install = [setup] if setup and stale else []
            apply = f"{APPLY} {shlex.quote(str(job.patch))}"
            self._scripts[job] = [apply, *install, *checks, *habits.GIT_COMMANDS]
        granted = drafted.get("agents", {}).get(self.name, {})
        return {
            "agents": {self.name: granted | {"command": list(self._account.command)}},
            "accounts": [{"agent": self.name, "env": self._account.env}],
        }

    def _next_step(self, request: Request) -> Step:
        """The conversation itself shows how far the script has come."""
        text = request.text
        job = next((job for job in self._scripts if job.commit.order in text), None)
        if job is None:
            return Say()
        script, results = self._scripts[job], list(_results(request))
        if results and (running := _STILL_RUNNING.search(results[-1][2])):
            return Tool("write_stdin", {"session_id": int(running[1]), "yield_time_ms": 30_000})
        ended = [each for each in results if not _STILL_RUNNING.search(each[2])]
        for command, (call, code, output) in zip(script, ended, strict=False):
            if call not in self._recorded:
                self._recorded.add(call)
                self.ran.append(Ran(job.patch.stem, command, code, output[-600:] * (code != 0)))
        if len(ended) >= len(script):
            return Say()
        if self.name == "claude":
            # By default a slow command moves to the background, and gives no exit code.
            return Tool("Bash", {"command": script[len(ended)], "timeout": _PATIENCE_MS})
        return Shell(script[len(ended)])


def _results(request: Request) -> Iterator[tuple[str, int | None, str]]:
    """Each tool call's id, exit code and output. One that the CLI refused has no code."""
    for item in request.body.get("input", ()):
        if item.get("type") == "function_call_output":
            yield item["call_id"], _exit_code(str(item["output"])), str(item["output"])
    for message in request.body.get("messages", ()):
        for block in message["content"] if isinstance(message["content"], list) else ():
            if block["type"] == "tool_result":
                output = str(block.get("content", ""))
                code = _exit_code(output) if block.get("is_error") else 0
                yield block["tool_use_id"], code, output


def _exit_code(output: str) -> int | None:
    return int(found[1]) if (found := _EXIT_CODE.search(output)) else None
