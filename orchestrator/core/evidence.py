"""What the lead has found out about a change, in the form in which its intent records it."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict


class Names(BaseModel):
    """The first names of a list that may be long, and the number of the others."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    first: tuple[str, ...] = ()
    more: int = 0

    @classmethod
    def of(cls, names: Sequence[str], most: int = 100) -> "Names":
        return cls(first=tuple(name[:200] for name in names[:most]), more=len(names[most:]))

    def __len__(self) -> int:
        return len(self.first) + self.more

    def shown(self, most: int = 100) -> str:
        rest = len(self) - len(self.first[:most])
        return ", ".join(self.first[:most]) + (f" and {rest} more" if rest else "")


class ChangedCheck(BaseModel):
    """One way in which a task's work asks less, or something else, than the checks did before."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    # Tests are gone or skipped, fail on the new code as they were written, or a file has lost some.
    how: Literal["gone", "skipped", "failing", "shortened"]
    # These are tests, or else a command or a file.
    what: Names
    # The change of these files is the cause.
    files: Names = Names()
    # The task's `touches` name each of them.
    named: bool = False


class WholeChange(BaseModel):
    """All that the plan's branch adds to the commit `since`, as its Final Review sees it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    since: str
    # A review holds as long as this is the same, even if the base has moved. None if it is empty.
    digest: str | None = None
    # These tasks were done before the plan's branch began.
    lacks: Names = Names()
    # This is set if the repository uses the AI Diff Reviewer.
    addon: Literal["installed", "missing"] | None = None


class Evidence(BaseModel):
    """What the lead has found out about a change, beyond that its gates pass."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    # These tests and commands fail without the change, and pass with it.
    proof: Names = Names()
    changed_checks: tuple[ChangedCheck, ...] = ()
    # This is the test command, how many tests passed if it says, and what failed before as well.
    suite: str | None = None
    passed: int | None = None
    red: Names = Names()
