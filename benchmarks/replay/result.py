"""What a replay found, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from orchestrator.text import listed, one_line


@dataclass(frozen=True)
class Ran:
    """A command of a real CLI's script."""

    task: str
    command: str
    # None if the CLI refused to run it.
    exit_code: int | None
    # Its end, if it failed.
    output: str


@dataclass(frozen=True)
class Result:
    agent: str
    tasks: int
    landed: int
    agent_starts: int
    installs: int
    test_runs: int
    # These were of only the test files that a commit changes.
    partial_runs: int
    seconds: float
    peak_disk_bytes: int
    exit_code: int
    same_tree: bool
    not_on_first_attempt: list[str]
    # The developer's files and refs that differ.
    touched: list[str]
    commands: list[Ran]
    troubles: list[str]
    profile: dict[str, float]

    @property
    def checks(self) -> dict[str, bool]:
        checks = {
            "finished": self.exit_code == 0,
            "upstream_tree": self.same_tree,
            "first_attempts": not self.not_on_first_attempt,
            "developer_untouched": not self.touched,
        }
        if self.agent != "scripted":
            checks["commands_passed"] = {each.exit_code for each in self.commands} == {0}
        return checks

    @property
    def ok(self) -> bool:
        return all(self.checks.values())

    def as_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "checks": self.checks, **asdict(self)}

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"tasks landed: {self.landed} of {self.tasks}"
        yield f"agent starts: {self.agent_starts} ({self.agent})"
        yield f"installs: {self.installs}"
        yield f"test runs: {self.test_runs}, and {self.partial_runs} of some files"
        yield f"wall time: {self.seconds:.0f} s"
        yield f"peak disk: {self.peak_disk_bytes / 1e6:.0f} MB"
        details = {
            "finished": f"`run` exited with {self.exit_code}",
            "first_attempts": listed(self.not_on_first_attempt),
            "developer_untouched": listed(self.touched),
        }
        for name, passed in self.checks.items():
            verdict = "yes" if passed else f"NO {details.get(name, '')}".strip()
            yield f"{name.replace('_', ' ')}: {verdict}"
        outputs = {(each.command, each.exit_code): each.output for each in self.commands}
        times = Counter((each.command, each.exit_code) for each in self.commands)
        for (command, code), output in outputs.items():
            ending = "refused" if code is None else f"exit {code}"
            yield f"  {times[command, code]} x {ending}: {command}"
            yield from [f"      {one_line(output, 600)}"] if output else []
        yield from (f"trouble: {one_line(each, 400)}" for each in self.troubles)
