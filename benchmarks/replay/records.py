"""What a run did, from its journal and its log files."""

import json
import subprocess
from pathlib import Path
from typing import Any


class Records:
    def __init__(self, repo: Path) -> None:
        plans = repo / ".dwp" / "plans"
        self._logs = list(plans.glob("*/**/*.log"))
        self._orders = list(plans.glob("*/**/orders.json"))
        self._events = [
            json.loads(line)
            for journal in plans.glob("*/journal.ndjson")
            for line in journal.read_bytes().split(b"\n")[:-1]
        ]

    def facts(self, kind: str) -> list[dict[str, Any]]:
        texts = (each.get("statement") or each.get("description") or "" for each in self._events)
        prefix = f"SWARM: {kind} "
        return [json.loads(text.removeprefix(prefix)) for text in texts if text.startswith(prefix)]

    def attempts(self) -> list[str]:
        """The task of each. A reviewer's lane is none."""
        return [each["task"] for each in self.facts("launch") if not each.get("review")]

    def verdicts(self, task: str) -> list[tuple[bool, str]]:
        """For each attempt that was judged, whether it landed, and why or why not."""
        found = [(each["at"], False, each["reason"]) for each in self._of(task, "rejected")]
        reviews = (each for each in self._of(task, "reviewed") if each["state"] == "critical")
        found += [(each["at"], False, f"review: {each['findings']}") for each in reviews]
        found += [
            (each["at"], False, f"escalated: {each['needs']}") for each in self._of(task, "blocked")
        ]
        for landing in self._of(task, "landed"):
            proof = self._of(task, "intent")[-1]["evidence"]["proof"]["first"]
            found.append((landing["at"], True, "proved" if proof else "reviewed"))
        return [(landed, reason) for _, landed, reason in sorted(found)]

    def _of(self, task: str, kind: str) -> list[dict[str, Any]]:
        return [each for each in self.facts(kind) if each.get("task") == task]

    def installs(self) -> int:
        """Runs of `install`, for a plan that has one. The trial's run has no log."""
        in_lanes = sum(json.loads(each.read_bytes())["install_is_due"] for each in self._orders)
        return 1 + in_lanes + self.logs_of("install")

    def logs_of(self, label: str) -> int:
        return sum(log.name.startswith(f"{label}-") for log in self._logs)

    def runs_of(self, command: str) -> int:
        """The trial's run has no log."""
        runs = sum(_first_line(log) == f"$ {command}" for log in self._logs)
        return 1 + runs - self.logs_of("some-tests")

    def profile(self, began: float, ended: float) -> dict[str, float]:
        """Where the seconds went, if the tasks ran one after another. It needs GNU's `stat`."""
        landings = [each["at"] for each in self.facts("landed")]
        first, last = self.facts("lead")[0]["at"], [ended, *landings[:-1]][-1]
        logs = [str(log) for log in self._logs if log.parent.name != "T-final"]
        command = ["stat", "--format=%.3W %.3Y", "--", *logs]
        times = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        spent = dict.fromkeys(["test", "some-tests", "install"], 0.0)
        for log, line in zip(logs, times, strict=False):
            born, written = map(float, line.split())
            if (label := Path(log).name.rpartition("-")[0]) in spent and born:
                spent[label] += written - born
        rest = last - first - sum(spent.values())
        parts = {"base": first - began, **spent, "rest": rest, "final": ended - last}
        return {name: round(seconds, 1) for name, seconds in parts.items()}

    def troubles(self) -> list[str]:
        found = [(each["task"], each["reason"]) for each in self.facts("rejected")]
        found += [(each["task"], each["reason"]) for each in self.facts("setback")]
        found += [(each["task"], each["detail"]) for each in self.facts("end") if each["charged"]]
        return [f"{task}: {reason}" for task, reason in dict.fromkeys(found)]


def _first_line(path: Path) -> str:
    with path.open(errors="replace") as file:
        return file.readline().rstrip("\n")
