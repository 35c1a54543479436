"""Says which command the lead is running for each task, and since when."""

from typing import NamedTuple

from orchestrator.lead.checks.command_notes import notes_of
from orchestrator.plan.records import PlanRecords
from orchestrator.text import one_line

# Any other step, such as `setup`, goes by its own name.
_STEPS = {
    "gate": "a gate",
    "test": "the tests",
    "some-tests": "some of the tests",
    "control": "a gate that must fail first",
    "base": "a check on the base",
    "proof": "a gate without the change",
    "old": "a check as it was before the change",
    "again": "a flaky check",
    "compare": "a comparison",
    "review": "the review",
    "lock": "a lock file's tool",
}
# The commands of these steps are scripts of ours, which would tell the developer nothing.
_SCRIPTS = {
    "earlier": "the gates of earlier tasks",
    "pre-commit": "the pre-commit hook",
    "commit-msg": "the commit-msg hook",
}


class CheckAtWork(NamedTuple):
    step: str
    # It is one line with its secrets masked, and empty where the step says it all.
    command: str
    # This is Unix time.
    started: float

    @property
    def words(self) -> str:
        return f"{self.step}: {self.command}" if self.command else self.step


def checks_at_work(records: PlanRecords) -> dict[str, CheckAtWork]:
    """Return each task's longest-running command, if a lead is alive on this machine."""
    status = records.lead_status()
    if not (status.lead and status.occupied) or status.elsewhere:
        return {}
    found: dict[str, CheckAtWork] = {}
    for note in sorted(notes_of(records.layout, status.lead.epoch), key=lambda n: n.started):
        step = _SCRIPTS.get(note.step) or _STEPS.get(note.step, note.step)
        command = "" if note.step in _SCRIPTS else one_line(note.command, 300)
        found.setdefault(note.task, CheckAtWork(step, command, note.started))
    return found
