"""A quick set of seeds. `make soak` runs the long one."""

from contextlib import contextmanager, suppress

import pytest

from orchestrator.core import landing_queue, syncing
from orchestrator.lead.fence import Fence
from orchestrator.lead.landing.landing import Landing
from orchestrator.lead.lanes.lanes import Lanes
from orchestrator.lead.record_checkpoints import RecordCheckpoints
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.system.git import GitError
from tests.simulation import fakes, world
from tests.simulation.fakes import nothing, nothing_async
from tests.simulation.history import History

# The first seeds happen to have no lane without a sandbox.
FIRST = 18


@pytest.mark.parametrize("seed", range(FIRST, FIRST + 12))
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


def without_syncs(patch):
    patch(syncing, "look", nothing)
    patch(syncing, "holds_landing", nothing)


def with_stale_checkpoints(patch):
    checkpoint = fakes.Workspaces.checkpoint

    def or_the_last(self, task):
        with suppress(GitError):
            checkpoint(self, task)
        return self.last_checkpoint(task)

    patch(fakes.Workspaces, "checkpoint", or_the_last)


def without_saved_records(patch):
    patch(RecordCheckpoints, "save", nothing)


def with_sandboxes_as_crashes(patch):
    patch(world, "without_sandbox", lambda _: AttemptResult(Ending.CRASH))


@pytest.mark.parametrize(
    ("mutate", "rule"),
    [
        (without_the_fence, "one_lead"),
        (with_stale_bases, "gates"),
        (without_gates, "gates"),
        (without_acceptance, "one_writer"),
        (without_syncs, "base"),
        (with_stale_checkpoints, "work"),
        (without_saved_records, "records"),
        (with_sandboxes_as_crashes, "blame"),
    ],
)
def test_a_missing_safeguard_is_noticed(monkeypatch, mutate, rule):
    mutate(monkeypatch.setattr)
    assert any(rule in History(seed).run() for seed in range(FIRST, FIRST + 50))
