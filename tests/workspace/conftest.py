import pytest

from tests.workspace.planned import Planned
from tests.workspace.repository import Repository


@pytest.fixture
def repository(tmp_path, monkeypatch):
    return Repository(tmp_path.resolve()).enter(monkeypatch)


@pytest.fixture
def planned(tmp_path, monkeypatch):
    return Planned(tmp_path.resolve()).enter(monkeypatch)
