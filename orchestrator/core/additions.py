"""The tasks that `swarm.toml` does not have, because they were added while the plan ran."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Origin = Literal["sync", "drop", "checks", "comments", "split", "follow_up"]


class Addition(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    # In a request this is only the stem of the id.
    id: str
    origin: Origin
    title: str
    brief: str
    # Without these, it may change all that is in the plan's scope.
    touches: tuple[str, ...] = ()
    gates: tuple[str, ...] = ()
    # It reverts this task, or a lane of this task has proposed it.
    of: str | None = None
    # It brings in the change from the first commit of each pair to the second. Where the first is
    # None, that is the merge base.
    merges: tuple[tuple[str | None, str], ...] = ()
    # A sync is with the base, or else with what others have pushed to the plan's branch.
    is_of_base: bool = False
    # The base no longer has these commits, which an earlier sync took from it.
    withdrawn: tuple[str, ...] = ()
    # These are the ids of the comments, or the commit whose checks have failed.
    answers: tuple[str, ...] = ()

    @property
    def parents(self) -> list[str]:
        """Return the further parents of the commit that lands it."""
        return [theirs for _, theirs in self.merges] if self.origin == "sync" else []

    @property
    def is_from_lane(self) -> bool:
        return self.origin in ("split", "follow_up")

    @property
    def needs_no_proof(self) -> bool:
        """Whether its job is only to make checks pass, which are run in any case."""
        return self.origin in ("sync", "drop", "checks")
