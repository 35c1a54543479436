"""What a replay needs of an agent, and the plainest one: it applies its task's patch."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from benchmarks.replay.environment import own_variables, without_agents
from benchmarks.replay.history import Commit
from benchmarks.replay.result import Ran

APPLY = "git apply --whitespace=nowarn"


class Job(NamedTuple):
    commit: Commit
    # Named after its task.
    patch: Path


class Agent(Protocol):
    name: str
    ran: list[Ran]

    def ready(self, folder: Path) -> AbstractContextManager[dict[str, str]]:
        """Gives the variables for `swarmlead`. Files of its own go into `folder`."""

    def take_on(self, jobs: list[Job], drafted: Mapping[str, Any]) -> dict[str, Any]:
        """The `agents` and `accounts` that replace those of the file that `init` has drafted."""


class Scripted:
    name = "scripted"

    def __init__(self, seconds: float = 0) -> None:
        self.ran: list[Ran] = []
        self._seconds = seconds

    def ready(self, folder: Path) -> AbstractContextManager[dict[str, str]]:
        return nullcontext(own_variables() | {"PATH": without_agents(folder / "path")})

    def take_on(self, jobs: list[Job], drafted: Mapping[str, Any]) -> dict[str, Any]:
        patch = '"$0/$SWARMLEAD_TASK.patch"'
        # A second attempt finds it applied, and should fail for the first one's reason.
        script = f"sleep {self._seconds}; {APPLY} {patch} || {APPLY} --reverse --check {patch}"
        command = ["sh", "-c", script, str(jobs[0].patch.parent)]
        return {
            "agents": {"local": {"command": command}},
            "accounts": [{"agent": "local", "lanes": 4}],
        }
