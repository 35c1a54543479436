"""Finds DWP's AI Diff Reviewer addon, which is a method that the final reviewer follows."""

from pathlib import Path
from typing import Literal

from ledger import load_config
from orchestrator.core.state import State

_PROMPT = ".agents/skills/ai-diff-reviewer/prompt.md"
# The first that exists counts.
_EXTENSIONS = (
    ".review/extension.md",
    ".github/ai-diff-reviewer/extension.md",
    ".github/ai-pr-reviewer/extension.md",
)


def status(repo: Path) -> Literal["installed", "missing"] | None:
    """As in DWP, one that is installed with an extension counts without an entry in the config."""
    enabled = load_config(repo).addons.get("ai-diff-reviewer", {}).get("enabled")
    found = _files(repo)
    if enabled is False or not (enabled or len(found) == 2):
        return None
    return "installed" if found else "missing"


def is_owed(repo: Path, state: State) -> bool:
    """Return whether it has yet to review the plan's work, which is not delivered until then."""
    if status(repo) != "installed":
        return False
    final = next((task for task in state.tasks.values() if task.rule.reviews_all), None)
    if final is None or final.phase != "done":
        return True
    whole, review = final.landing.intent and final.landing.intent.whole, final.review.verdict
    if whole is None or "review" in final.landing.waived:
        return False
    is_clean = review and review.state == "clean" and review.work == whole.digest
    return not (is_clean and whole.addon == "installed")


def method(repo: Path) -> str:
    """It is read from the developer's checkout, which no task can change."""
    return "\n\n".join(path.read_text("utf-8-sig", "replace") for path in _files(repo))


def _files(repo: Path) -> list[Path]:
    if not (repo / _PROMPT).is_file():
        return []
    return [repo / _PROMPT, *[repo / name for name in _EXTENSIONS if (repo / name).is_file()][:1]]
