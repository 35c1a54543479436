"""What the result of a gate, a comparison or a review command means."""

import pytest

from orchestrator.core.results import RunResult
from orchestrator.core.verdicts import is_within, read_review, rejection

FAILED, EMPTY = RunResult("t", "exited with 1"), RunResult("t", vacuous="it ran no test")


@pytest.mark.parametrize(
    ("failed", "lacks_change", "reason"),
    [
        (FAILED, False, "the gate `t` exited with 1; unseen"),
        (FAILED, True, "it changed nothing, and the gate `t` exited with 1; unseen"),
        (EMPTY, False, "the gate `t` passed without checking anything: it ran no test"),
        (None, True, "it changed nothing, so its gates prove nothing; unseen"),
    ],
)
def test_a_rejection_names_its_cause(failed, lacks_change, reason):
    assert rejection(failed, lacks_change=lacks_change, unseen="; unseen") == reason


@pytest.mark.parametrize(
    ("before", "after", "better", "tolerance", "passes"),
    [
        (10, 10, "lower", 0, True),
        (10, 10.1, "lower", 0, False),
        (0.1, 0.4, "lower", 0.3, True),
        (10, 9.5, "higher", "5%", True),
        (10, 9.4, "higher", "5%", False),
        (-10, -9.5, "lower", "5 %", True),
    ],
)
def test_a_number_may_get_worse_by_its_tolerance(before, after, better, tolerance, passes):
    assert is_within(before, after, better, tolerance) is passes


@pytest.mark.parametrize(
    ("code", "output", "state"),
    [
        (0, "", "clean"),
        (0, "**REVIEW:** clean", "clean"),
        (0, "REVIEW: clean\n## Review: critical", "critical"),
        (1, "a leak", "critical"),
        (1, "REVIEW: clean", "error"),
        (0, "REVIEW: incomplete", "error"),
        (2, "", "error"),
    ],
)
def test_a_review_is_clean_only_if_nothing_says_otherwise(code, output, state):
    assert read_review(code, output)[0] == state
