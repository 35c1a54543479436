"""The files through which a lead and a keeper communicate, so that either may die."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.agents.kind import AgentKind
from orchestrator.agents.registry import Declared, kind_named
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.system.files import read_json, write_file, write_json
from orchestrator.system.processes import Process


class Confinement(NamedTuple):
    # These are our sandbox's name, and its policies for `setup` and for the agent's process.
    sandbox: str
    setup: dict[str, Any]
    agent: dict[str, Any]
    agent_inside: bool
    # These are for the sandbox in which a built-in agent runs its commands; see `AgentSetup`.
    writable: list[str]
    hidden: list[str]
    withheld: list[str]


class Orders(NamedTuple):
    """What a keeper is to run. Credentials are not here: they travel in its environment."""

    task: str
    attempt: int
    address: str
    marker: str
    kind: str
    command: list[str]
    through_ak: bool
    model: str | None
    allow: list[str]
    network: bool
    bypass: bool
    setup: str | None
    workdir: str
    copied: list[str]
    confinement: Confinement
    stall_seconds: float
    # Earlier attempts have left changes, which may be why `setup` fails.
    has_work: bool = False
    # An interactive lane has a pane (its id and terminal), its brief's id, and a sender.
    pane: tuple[str, str] | None = None
    ask: str | None = None
    briefer: str | None = None
    # A reviewer or planner only reads, in a checkout of its own, and gets none of the task's mail.
    review: bool = False
    # These are the key of `swarm.toml` that gave `command`, and the fields of the model's `Price`.
    declared: Declared = None
    price: list[float] | None = None
    # `install` runs only if it is due, and `tree` is the work that it and `setup` find.
    install: str | None = None
    install_is_due: bool = False
    tree: str | None = None
    resume: str | None = None
    # A planner answers by this JSON Schema, and not with a verdict.
    answer_schema: dict[str, Any] | None = None

    @property
    def steps(self) -> dict[str, str]:
        """Return the commands that come before the agent, by the name of their setting."""
        commands = {"install": self.install if self.install_is_due else None, "setup": self.setup}
        return {step: command for step, command in commands.items() if command}

    @property
    def agent(self) -> AgentKind:
        return kind_named(self.kind, self.declared)


class StopRequest(NamedTuple):
    # The agent has `linger` seconds to end by itself, then `grace` between SIGTERM and SIGKILL.
    linger: float
    grace: float
    # This is the id of the message that asks for a safe point, if one was sent.
    notice: str | None = None


class LaneFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.brief = path / "brief.md"
        # The lane's host adds here what only it knows, after the brief is on record.
        self._addendum = path / "addendum.md"
        # An agent that resumes its conversation gets this in place of both.
        self.follow_up = path / "follow-up.md"
        self.diff = path / "review.diff"
        self.output = path / "output.log"
        self.keeper_log = path / "keeper.log"
        self.result_file = path / "result.json"
        self.torn_down = path / "torn-down"
        self.orders_file = path / "orders.json"
        # For a lane on another host, the lead writes the first two files and that host the rest.
        self.ticket, self.outcome = path / "ticket.json", path / "outcome.json"
        self.handed_in, self.kept = path / "handed-in", path / "kept"
        self._claim = path / "keeper.json"
        self._stop = path / "stop.json"

    def write_orders(self, orders: Orders) -> None:
        write_json(self.orders_file, orders._asdict())

    def orders(self) -> Orders:
        stored = read_json(self.orders_file)
        return Orders(**stored | {"confinement": Confinement(*stored["confinement"])})

    def add_to_brief(self, text: str) -> None:
        if text not in (so_far := self.addendum()):
            write_file(self._addendum, f"{so_far}\n{text}")
            if self.follow_up.exists():
                write_file(self.follow_up, f"{self.follow_up.read_text(encoding='utf-8')}\n{text}")

    def addendum(self) -> str:
        return self._addendum.read_text(encoding="utf-8") if self._addendum.exists() else ""

    def claim(self, keeper: Process) -> bool:
        """Claim the attempt. Only the first keeper that was started for it succeeds."""
        return write_json(self._claim, keeper._asdict(), replace=False)

    def forbid_claim(self) -> None:
        """Keep a keeper that starts late from running an attempt that has been given up."""
        self.claim(Process(0, "never"))

    def keeper(self) -> Process | None:
        claim = read_json(self._claim)
        return Process(**claim) if claim else None

    def beat(self) -> None:
        os.utime(self._claim)

    def last_beat(self) -> int | None:
        return self._claim.stat().st_mtime_ns if self._claim.exists() else None

    def request_stop(self, request: StopRequest) -> None:
        write_json(self._stop, request._asdict())

    def stop_request(self) -> StopRequest | None:
        request = read_json(self._stop)
        return StopRequest(**request) if request else None

    def write_result(self, result: AttemptResult) -> None:
        write_json(self.result_file, result._asdict(), replace=False)

    def result(self, file: Path | None = None) -> AttemptResult | None:
        stored = read_json(file or self.result_file)
        if stored is None:
            return None
        stored |= {"ending": Ending(stored["ending"]), "denied": tuple(stored["denied"])}
        return AttemptResult(**{k: v for k, v in stored.items() if k in AttemptResult._fields})
