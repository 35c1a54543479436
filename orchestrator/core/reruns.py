"""Decides whether a failure is the change's fault, and which run is needed to tell."""

from collections.abc import Sequence
from typing import Literal

# "again" and "on_base" ask for one more run, with the change or without it. A check is "broken"
# if it always fails with the change, "unsteady" if it does so now and then and never without it,
# and "red" if it fails without the change too.
Finding = Literal["again", "on_base", "broken", "unsteady", "flaky", "red"]

# A check that has failed once must pass the rest of these runs to count as flaky.
RUNS_TO_TRUST = 4
_RUNS_ON_BASE = 6


def judge(
    changed: Sequence[bool],
    base: Sequence[bool],
    *,
    passed_before: bool,
    must_pass: bool = False,
    known_flaky: bool = False,
) -> Finding:
    """Judge a check by whether each of its runs has passed. At least one with the change failed.

    One that `must_pass`, as a task's own gate does, is not excused by a base on which it fails.
    """
    if not any(changed):
        if len(changed) < (RUNS_TO_TRUST if known_flaky else 2):
            return "again"
        if must_pass or not passed_before:
            return "broken"
        if not base:
            return "on_base"
        # The last run comes after that of the base, in case an outage has ended meanwhile.
        return "red" if not any(base) else "again" if len(changed) < 3 else "broken"
    if known_flaky or (passed_before and not all(base)):
        return "flaky"
    if changed.count(False) == 1:
        return "flaky" if len(changed) >= RUNS_TO_TRUST else "again"
    return "on_base" if passed_before and len(base) < _RUNS_ON_BASE else "unsteady"
