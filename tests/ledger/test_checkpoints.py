"""Which tasks a consent checkpoint holds."""

import pytest

from tests.ledger.plans import task

TITLES = {"a": "Write the migration", "b": "Drop the old table", "c": "Final Review"}
END = [("T-c", "completion")]


def starts(names):
    return [(f"T-{name}", "start") for name in names]


@pytest.mark.parametrize(
    ("checkpoint", "held"),
    [
        ("Ask before T-b", starts("b")),
        ("GO before Task 2", starts("b")),
        ("Confirm tasks 1 and 2", starts("ab")),
        ("Human review before dropping anything in production", starts("abc")),
        ("Human review before dropping data", starts("b")),
        ("The owner must approve running migrations", starts("a")),
        ("Confirm before any change", starts("abc")),
        ("GO before starting", starts("abc")),
        ("GO before the release commit", END),
        ("Freigabe nötig", END),
    ],
)
def test_a_checkpoint_holds_the_step_that_it_guards(make_plan, checkpoint, held):
    tasks = (task(n, title=TITLES[n], needs=["a", "b"] * (n == "c")) for n in TITLES)
    ledger = make_plan(*tasks, checkpoints=[checkpoint]).ledger
    assert [(need.task, need.blocks) for need in ledger.needs()] == held
    assert ledger.open_checkpoints() == {1: checkpoint}
