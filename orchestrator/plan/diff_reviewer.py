"""Finds DWP's AI Diff Reviewer addon, which is a method that the final reviewer follows."""

from pathlib import Path
from typing import Literal

from ledger import load_config
from orchestrator.core.evidence import WholeChange
from orchestrator.core.state import State
from orchestrator.settings.model import Settings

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


def guards_delivery(whole: WholeChange | None, settings: Settings) -> bool:
    """The repository's own rule is that nothing leaves it without this review."""
    return bool(whole and whole.digest and whole.addon == "installed" and settings.finish.delivers)


def is_owed(repo: Path, state: State) -> bool:
    """Return whether it has yet to review the work that would be delivered."""
    final = state.final_review
    if status(repo) != "installed" or (final and final.rule.finished_before and not state.proven):
        return False
    intent = final.landing.intent if final and final.phase == "done" else None
    if not (final and intent and intent.whole and state.proven):
        return True
    if intent.commit != state.proven.commit:
        return True
    if intent.whole.digest is None or "review" in final.landing.waived:
        return False
    review = final.review.verdict
    is_clean = review and review.state == "clean" and review.work == intent.whole.digest
    return not (review and is_clean and not review.is_silent and intent.whole.addon == "installed")


def method(repo: Path) -> str:
    """It is read from the developer's checkout, which no task can change."""
    return "\n\n".join(path.read_text("utf-8-sig", "replace") for path in _files(repo))


def _files(repo: Path) -> list[Path]:
    if not (repo / _PROMPT).is_file():
        return []
    return [repo / _PROMPT, *[repo / name for name in _EXTENSIONS if (repo / name).is_file()][:1]]
