"""Writes and reads `SECURITY_REVIEW.md`, without which DWP counts no plan as finished."""

import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.core import Task, facts
from orchestrator.core.evidence import Evidence
from orchestrator.system.files import write_file
from orchestrator.text import fenced, printable

NAME = "analysis_results/SECURITY_REVIEW.md"

_START, _END = "<!-- swarmlead -->", "<!-- /swarmlead -->"
_OURS = re.compile(rf"{_START}.*{_END}\n?", re.DOTALL)
# DWP's verifier judges the file by these phrases.
_OPEN = r"open critical finding|critical finding remains|unresolved critical finding:"
_NONE_OPEN = r"(no|without( an)?|0|zero) unresolved critical"
_MENTION = r"(^|[|\s])critical([|\s]|$)|🚨\s*critical"
_SETTLED = (
    rf"{_NONE_OPEN}|(0|zero) critical|no criticals?\b|criticals?(:\s*0|:?\**\s*none)|no findings"
    r"|explicitly accepted|accepted by the (user|developer)|\b(fixed|resolved) in\b"
)


def reports_critical(text: str) -> bool:
    """Return whether an agent's part of the file leaves a critical finding open."""

    def has(phrase: str) -> bool:
        return bool(re.search(phrase, own, re.I | re.M))

    own = _OURS.sub("", text)
    is_unresolved = has("unresolved critical") and not has(_NONE_OPEN)
    return has(_OPEN) or is_unresolved or (has(_MENTION) and not has(_SETTLED))


def write(folder: Path, task: Task, intent: facts.Intent) -> None:
    """Say what review there was, below anything that others have written there."""
    path = folder / NAME
    theirs = _OURS.sub("", path.read_text("utf-8", "surrogateescape") if path.exists() else "")
    heading = "## Review of the whole change" if theirs.strip() else "# Security review"
    ours = "\n\n".join([_START, heading, *_paragraphs(task, intent), _END])
    text = f"{theirs.rstrip()}\n\n{printable(ours)}\n".lstrip()
    write_file(path, text.encode(errors="surrogateescape"), mode=0o644)


def _paragraphs(task: Task, intent: facts.Intent) -> Iterator[str]:
    if not task.rule.reviews_all:
        yield "No review of the whole change was done, as the plan has no Final Review task."
        return
    whole = intent.whole
    assert whole is not None
    if whole.lacks:
        yield f"The work of {whole.lacks.shown()} was done before, and is no part of this review."
    if whole.digest is None:
        yield "No review was done, as the plan's branch adds nothing to its base."
        return
    yield f"The change is `{whole.since}..{intent.commit}`. {_validation(intent)}"
    review = task.review.verdict
    is_accepted = "review" in task.landing.waived
    if not (review and review.work == whole.digest and review.state in ("clean", "critical")):
        why = "the developer has gone without it" if is_accepted else "the plan has no reviewer"
        yield f"No independent review of it was done, as {why}."
        yield from ["The AI Diff Reviewer has not run."] * bool(whole.addon)
        return
    if review.is_silent:
        yield "The review command has exited with 0 on it, and has given no verdict."
        yield from ["The AI Diff Reviewer is not known to have run."] * bool(whole.addon)
        return
    who = "The review command" if review.by == facts.BY_COMMAND else f"The agent {review.by}"
    if review.state == "clean":
        yield f"{who} has reviewed it, and has left no unresolved critical finding."
    elif is_accepted:
        yield f"{who} has refused it. The developer has explicitly accepted its findings."
    else:
        yield f"{who} has refused it, so a critical finding remains."
    if whole.addon == "missing":
        yield "The AI Diff Reviewer is enabled, and has not run: local reviewer not installed."
    elif whole.addon:
        yield "## AI Diff Reviewer local review"
        yield "The reviewer was given the addon's prompt and the repository's extension to follow."
    yield fenced(_quoted(review.findings)) if review.findings.strip() else "It has noted nothing."


def _validation(intent: facts.Intent) -> str:
    evidence = intent.evidence or Evidence()
    tests = ", and its tests are no worse than on the base" if evidence.suite else ""
    return f"The plan's gates pass on it in a new checkout{tests}."


def _quoted(findings: str) -> str:
    """Words such as "no open critical findings" must not pass for the verdict with the verifier."""
    unbroken = re.sub(
        r"(?i) ?critical ?", lambda found: found[0].replace(" ", "\N{NO-BREAK SPACE}"), findings
    )
    return unbroken.replace("<!--", "<!\N{WORD JOINER}--")
