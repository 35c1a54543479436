"""Reads the few reports of a lane that the lead acts on. All else that it says is data."""

import json
import re
from typing import Literal, NamedTuple, get_args

from orchestrator.core.facts import HandoffReason, StopReason
from orchestrator.text import one_line

HANDOFF_REASONS: tuple[HandoffReason, ...] = get_args(HandoffReason)
DECISION_PARTS = ("options", "choice", "reason", "undo")
RECORD_DECISION = (
    f'`swarmlead notify lead "decided: {"; ".join(f"{part}: ..." for part in DECISION_PARTS)}"`'
)

_CAPACITY_LINE = re.compile(r"(^|\s)capacity=(ok|low|critical|unknown)( \d+%)?( @\S+)?\Z")
_DONE = re.compile(r"done\.?(\Z|\n)")
_BLOCKED = re.compile(r"blocked\b:?\s*(?:([Cc][1-7])\b:?)?\s*(.*)", re.DOTALL)
_VERDICT = re.compile(r"REVIEW: *(clean|critical)(?![\w-])[:.]?\s*(.*)", re.DOTALL | re.IGNORECASE)
_INVARIANT = re.compile(r"^(INV-[a-z0-9-]+): (pass\.?\s*$|fail\b.*)", re.MULTILINE)
_HANDOFF = re.compile(r"handoff(\Z|\s+\S*[/.]\S)")


class Report(NamedTuple):
    stop: StopReason
    escalation: str | None = None
    needs: str = ""
    # Only a reviewer gives a verdict. `needs` then has its findings.
    verdict: Literal["clean", "critical"] | None = None


class Note(NamedTuple):
    text: str
    # It is about the repository. Otherwise it is for the tasks that need its task.
    is_for_all: bool


def without_capacity_line(text: str) -> str:
    return _CAPACITY_LINE.sub("", text.strip()).strip()


def missing_from_decision(text: str) -> list[str] | None:
    """Return the parts that the record of a decision lacks, or None for any other text."""
    if not re.match(r"decided\b", text, re.IGNORECASE):
        return None
    return [part for part in DECISION_PARTS if f"{part}:" not in text.lower()]


def read_verdict(text: str) -> Report | None:
    """Return a reviewer's verdict or its report that it is blocked, if the text is either."""
    if found := _VERDICT.match(without_capacity_line(text)):
        is_clean = found[1].lower() == "clean"
        return Report("done", needs=found[2], verdict="clean" if is_clean else "critical")
    report = read_report(text) if _BLOCKED.match(text.strip()) else None
    return report if report and report.escalation else None


def read_answer(answer: str | None) -> Report | None:
    """Return the verdict in a reviewer's answer, if that follows `VERDICT_SCHEMA`."""
    try:
        fields = json.loads(answer or "")
    except (ValueError, RecursionError):
        return None
    match fields:
        case {"verdict": "clean", "brief_met": True}:
            return Report("done", needs=str(fields.get("findings", ""))[:8000], verdict="clean")
        case {"verdict": "clean" | "critical", "brief_met": bool(met), "findings": str(findings)}:
            unmet = "" if met else "It does not do all of its task. "
            return Report("done", needs=f"{unmet}{findings[:8000]}".strip(), verdict="critical")
    return None


def read_commit_message(text: str) -> str | None:
    found = re.match(r"commit message:\s*(\S.*)", without_capacity_line(text), re.DOTALL)
    return found and found[1]


def read_note(text: str) -> Note | None:
    found = re.match(r"(note|learned):\s*(\S.*)", without_capacity_line(text), re.DOTALL)
    if found is None:
        return None
    is_for_all = found[1] == "learned"
    return Note(one_line(found[2], 300 if is_for_all else 1000), is_for_all)


def read_invariants(text: str) -> set[str]:
    """Return the invariants of which the text says, each on a line, that they hold."""
    found = _INVARIANT.findall(without_capacity_line(text))
    return {name for name, result in found if result.startswith("pass")}


def read_report(text: str) -> Report | None:
    text = without_capacity_line(text)
    if broken := [each[0] for each in _INVARIANT.finditer(text) if each[2].startswith("fail")]:
        return Report("blocked", "C4", f"its agent cannot keep an invariant: {'; '.join(broken)}")
    if _DONE.match(text):
        return Report("done")
    if found := _BLOCKED.match(text):
        return Report("blocked", found[1] and found[1].upper(), found[2] or "no need was given")
    if _HANDOFF.match(text):
        named = (reason for reason in HANDOFF_REASONS if text.endswith(f"({reason})"))
        return Report(next(named, "capacity_low"))
    return None
