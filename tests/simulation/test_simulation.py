"""A quick set of seeds. `make soak` runs the long one."""

from contextlib import contextmanager

import pytest

from orchestrator.core import landing_queue
from orchestrator.lead.fence import Fence
from orchestrator.lead.landing.landing import Landing
from orchestrator.lead.lanes.lanes import Lanes
from tests.simulation import fakes
from tests.simulation.fakes import nothing, nothing_async
from tests.simulation.history import History


@pytest.mark.parametrize("seed", range(16))
def test_every_history_keeps_the_rules(seed):
    assert History(seed).run() == {}


def test_a_seed_replays_its_history():
    one, other = History(8), History(8)
    one.run(), other.run()
    assert one.world.journal == other.world.journal
    assert one.faults.total() > 0


def without_the_fence(patch):
    patch(Fence, "held", contextmanager(lambda _: (yield)))


def with_stale_bases(patch):
    conclude = Landing.conclude
    patch(landing_queue, "_restart", nothing)
    patch(Landing, "conclude", lambda self, task, _: conclude(self, task, self._workspaces.head()))


def without_gates(patch):
    patch(fakes.TaskChecks, "pass_gates", lambda _: ())


def without_acceptance(patch):
    patch(Lanes, "accept", nothing_async)


@pytest.mark.parametrize(
    ("mutate", "rule"),
    [
        (without_the_fence, "one_lead"),
        (with_stale_bases, "gates"),
        (without_gates, "gates"),
        (without_acceptance, "one_writer"),
    ],
)
def test_a_missing_safeguard_is_noticed(monkeypatch, mutate, rule):
    mutate(monkeypatch.setattr)
    assert any(rule in History(seed).run() for seed in range(50))
