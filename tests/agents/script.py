"""What a test tells the model server to answer. The same steps serve every CLI."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


def in_two_hours():
    return int(time.time()) + 7200


@dataclass(frozen=True)
class Quota:
    """Percent used of the five-hour and weekly windows. The weekly one resets a day later."""

    five_hour: float
    weekly: float = 10
    resets_at: int = field(default_factory=in_two_hours)

    @property
    def weekly_resets_at(self):
        return self.resets_at + 86400


@dataclass(frozen=True, kw_only=True)
class Step:
    input_tokens: int = 1000
    output_tokens: int = 50
    quota: Quota | None = None
    # The answer is held back until this returns true.
    when: Callable[[], object] | None = None

    @property
    def usage(self):
        return {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens}


@dataclass(frozen=True)
class Say(Step):
    """Text, which ends the turn."""

    text: str = "Done."


@dataclass(frozen=True)
class Shell(Step):
    command: str


@dataclass(frozen=True)
class Write(Step):
    """Create a file with the CLI's own editing tool. The path is relative to the worktree."""

    path: str
    content: str


@dataclass(frozen=True)
class Tool(Step):
    """Any tool, by the name that the CLI gives it."""

    name: str
    arguments: dict


@dataclass(frozen=True)
class Verdict(Step):
    """A reviewer's answer, in the way that each CLI asks for a structured one."""

    verdict: str = "clean"
    findings: str = ""
    brief_met: bool = True

    @property
    def fields(self):
        return {"findings": self.findings, "brief_met": self.brief_met, "verdict": self.verdict}


@dataclass(frozen=True)
class Plan(Verdict):
    """A planner's answer, which travels as a verdict does."""

    tasks: tuple[dict, ...] = ()
    questions: tuple[str, ...] = ()

    @property
    def fields(self):
        tasks = [{"title": "", "needs": [], **each} for each in self.tasks]
        scope = sorted({path for each in tasks for path in each["touches"]})
        return {"goal": "A goal", "tasks": tasks, "scope": scope, "questions": self.questions}


@dataclass(frozen=True)
class UsageLimit(Step):
    quota: Quota = field(default_factory=lambda: Quota(100))


@dataclass(frozen=True)
class Fail(Step):
    """`reason` is a key of the tables of errors in `wire.py`."""

    reason: str


@dataclass(frozen=True)
class HangUp(Step):
    """Close the connection without an answer."""
