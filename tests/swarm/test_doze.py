"""A new deputy watches only the lead's beat at first, and loses no time by it."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.core.facts import Lead
from orchestrator.lead.succession import vacancy
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import Seat
from orchestrator.system.processes import Process
from tests.support.swarm import PATIENCE, task

NEVER = 1e9


@pytest.fixture
def lookout(project):
    project.write([task("a")])
    project.cli("run")
    return vacancy.Lookout(Layout(project.folder))


@pytest.mark.parametrize("cause", ["alarm", "DOZE", "BEAT"])
def test_each_cause_ends_the_doze_by_itself(lookout, monkeypatch, cause):
    for name in ("DOZE", "BEAT"):
        monkeypatch.setattr(vacancy, name, 0.01 if name == cause else NEVER)
    heard, sounded = os.pipe()
    with ThreadPoolExecutor() as pool, os.fdopen(sounded, "wb") as alarm:
        dozing = pool.submit(lookout.doze, heard)
        if cause == "alarm":
            assert not dozing.done()
            alarm.close()
        assert dozing.exception(PATIENCE) is None


def test_silence_during_the_doze_counts_towards_the_lease(lookout, monkeypatch):
    monkeypatch.setattr(vacancy, "BEAT", 0.1)
    monkeypatch.setattr(vacancy, "LEASE", 0.2)
    heard, sounded = os.pipe()
    with os.fdopen(sounded, "wb"):
        lookout.doze(heard)
    seat = Seat(Lead(how="claim", address="local:a:b", **Process.current()._asdict()))
    assert "was silent" in lookout.vacancy(seat).reason
