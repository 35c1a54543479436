"""Tracks what DWP's tools or the developer have put in the journal that a lead must heed."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ledger import Need
from ledger.text import command
from orchestrator.system.git import Git

IDENTITY = "swarmlead-lead"


class OtherWriters:
    def __init__(self, folder: Path, events: Iterable[dict[str, Any]] = ()) -> None:
        self._folder = folder
        self._open_delegations: dict[str, str] = {}
        self._starts: dict[str, dict[str, str]] = {}
        self._we_have_sampled = False
        self.review_is_critical = self.blocker_is_ours = False
        # These are pairs of task and criterion.
        self.passes: set[tuple[str, str]] = set()
        # For each limit, this much was spent before our own count began.
        self.spent: dict[str, float] = {}
        for event in events:
            self.note(event)

    def note(self, event: dict[str, Any]) -> None:
        ours = event["actor"]["identity"] == IDENTITY
        match event["type"]:
            case "delegation" if event["state"] != "launched":
                self._open_delegations.pop(event["delegation_id"], None)
            case "delegation" if not ours:
                self._open_delegations[event["delegation_id"]] = event["task"]
            case "observation" if not ours and event["statement"].startswith("REVIEW: "):
                self.review_is_critical = event["statement"].startswith("REVIEW: critical")
            case "blocker":
                self.blocker_is_ours = ours and event["action"] == "raised"
            case "task_start":
                self._starts[event["task"]] = event.get("fingerprint") or {}
            case "gate_run" if not ours and event["exit_code"] == 0:
                self.passes.add((event["task"], event["criterion"]))
            case "resource_sample" if ours:
                self._we_have_sampled = True
            case "resource_sample" if event["trust"] == "observed" and not self._we_have_sampled:
                limit = event.get("limit_id") or event["unit"]
                self.spent[limit] = max(self.spent.get(limit, 0), event["value"])

    def holds(self, of_ledger: Iterable[Need]) -> list[Need]:
        """Return the holds on the whole plan. Our own critical review holds only its task."""
        return [need for need in of_ledger if need.kind != "review" or self.review_is_critical]

    def without_ours(self, of_ledger: Iterable[Need]) -> list[Need]:
        """Our own blocker only mirrors an escalation."""
        return [need for need in of_ledger if need.kind != "blocker" or not self.blocker_is_ours]

    def needs(self, task: str, of_ledger: Iterable[Need], git: Git) -> Iterator[Need]:
        """Yield what must be mended before a lane may have the task, beyond the ledger's needs."""
        for name in [name for name, owner in list(self._open_delegations.items()) if owner == task]:
            reason = f"another lead's delegate, {name}, may still work on it; once it has stopped"
            which = json.dumps({"delegation_id": name})
            cancel = command(self._folder, "delegate", "cancel", "--task", task, "--json", which)
            yield Need("consent", name, task, "start", reason, cancel)
        start = self._starts.get(task)
        if start is None or not any((n.kind, n.task) == ("control", task) for n in of_ledger):
            return
        if not start or start["dirty"] or git.commit_of(start["revision"]) is None:
            reason = (
                "its control needs a start from a clean commit, so make your checkout one that "
                "lacks its change"
            )
            restart = command(self._folder, "start", "--task", task, "--restart")
            yield Need("gate", task, task, "start", reason, restart)
