import os
from unittest.mock import patch

import pytest

from orchestrator.lead.delivery.children import Children
from orchestrator.plan.children import child_repository
from tests.inprocess import bench
from tests.support.ak_standin import AkStandIn


@pytest.fixture
def new_project(tmp_path, monkeypatch):
    """Projects of one user. This process has the variables of the last one."""

    def start_child(children, task, go_ahead):
        repo = child_repository(children._layout.repo, children._plan.settings, task)
        return bench.start_child(repo, go_ahead)

    def make(name="repo"):
        project = bench.Bench(tmp_path, name)
        bench.Bench.by_repo[project.repo] = project
        os.environ.clear()
        os.environ.update(project.env)
        return project

    monkeypatch.setattr("orchestrator.app.running.run_member", bench.lead)
    monkeypatch.setattr("orchestrator.app.reworking.run_member", bench.lead)
    monkeypatch.setattr("orchestrator.app.child_process.lead_detached", bench.lead)
    monkeypatch.setattr(Children, "_run_starter", start_child)
    with patch.dict(os.environ), patch.dict(bench.Bench.by_repo):
        yield make


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture
def ak(project, tmp_path):
    standin = AkStandIn(tmp_path / "ak")
    os.environ.update(standin.env(project.env))
    return standin
