"""A quick set of seeds. `make soak` runs the long one."""

import pytest

from tests.simulation.history import History


@pytest.mark.parametrize("first", range(0, 100, 25))
def test_every_history_keeps_the_rules(first):
    assert {
        seed: found for seed in range(first, first + 25) if (found := History(seed).run())
    } == {}


def test_a_seed_replays_its_history():
    one, other = History(8), History(8)
    one.run(), other.run()
    assert one.world.journal == other.world.journal
    assert one.faults.total() > 0


@pytest.mark.parametrize(
    ("safeguard", "rule"), [("fence", "one_lead"), ("acceptance", "one_writer"), ("gate", "gates")]
)
def test_the_checker_notices_a_missing_safeguard(safeguard, rule):
    assert any(rule in History(seed, without=safeguard).run() for seed in range(30))
