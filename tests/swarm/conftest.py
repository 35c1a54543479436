import pytest

from tests.support.swarm import Project


@pytest.fixture
def new_project(tmp_path):
    """Projects of one user: they share a home and a store."""
    projects = []

    def make(name="repo", root=tmp_path):
        projects.append(Project(root, name))
        return projects[-1]

    yield make
    for project in projects:
        project.close()


@pytest.fixture
def project(new_project):
    return new_project()
