"""A new deputy watches only the lead's beat at first, and loses no time by it."""

import os
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from orchestrator.core.facts import Lead
from orchestrator.lead.succession import vacancy
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import LeadStatus
from orchestrator.system.processes import Process
from tests.support.swarm import PATIENCE, task

NEVER = 1e9
ENDLESS_DOZE = f"""
from orchestrator.lead.succession import vacancy
vacancy.DOZE = {NEVER}
"""
LIVING = LeadStatus(Lead(how="claim", address="local:a:b", **Process.current()._asdict()))


@pytest.fixture
def lookout(project):
    project.write([task("a")])
    project.cli("run")
    return vacancy.VacancyWatch(Layout(project.folder))


@pytest.mark.parametrize("cause", ["alarm", "DOZE", "BEAT"])
def test_each_cause_ends_the_doze_by_itself(lookout, monkeypatch, cause):
    for name in ("DOZE", "BEAT"):
        monkeypatch.setattr(vacancy, name, 0.01 if name == cause else NEVER)
    heard, sounded = os.pipe()
    with ThreadPoolExecutor() as pool, os.fdopen(sounded, "wb") as alarm:
        dozing = pool.submit(lookout.doze, heard)
        if cause == "alarm":
            assert not wait([dozing], 1.5 * vacancy.TICK).done
            alarm.close()
        assert dozing.exception(PATIENCE) is None


def test_silence_during_the_doze_counts_towards_the_lease(lookout, monkeypatch):
    monkeypatch.setattr(vacancy, "BEAT", 0.1)
    monkeypatch.setattr(vacancy, "LEASE", 0.2)
    heard, sounded = os.pipe()
    with os.fdopen(sounded, "wb"):
        lookout.doze(heard)
    assert "was silent" in lookout.vacancy(LIVING).reason


def test_a_night_of_sleep_is_no_silence(lookout, monkeypatch):
    assert lookout.vacancy(LIVING) is None
    real = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + 8 * 3600)
    assert lookout.vacancy(LIVING) is None


def test_a_living_lead_rouses_its_deputy_for_a_standby(project):
    (project.shared / "sitecustomize.py").write_text(ENDLESS_DOZE)
    project.write([task("a")], "cue go")
    project.start(env={"PYTHONPATH": str(project.shared)})
    project.marked("started-a-1")
    project.start("run", "--standby")
    project.wait(project.deputy_has_loaded)
    assert len(project.facts("lead")) == 1
