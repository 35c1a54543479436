"""Lanes and checks load the workspace's code, whatever points at the developer's checkout."""

import venv

import pytest

SHOW = "python3 -c 'import pkg; print(pkg.VALUE)'"


@pytest.fixture
def editable(repository):
    """As `pip install -e .` leaves it, in an environment that is not on PATH."""
    repository.commit({"src/pkg/__init__.py": "VALUE = 1\n", ".gitignore": ".venv/\n"})
    venv.create(repository.repo / ".venv", symlinks=True)
    site = next(repository.repo.glob(".venv/lib/*/site-packages"))
    (site / "__editable__.pkg.pth").write_text(f"{repository.repo}/src\n")
    return site


def changed_package(repository):
    return repository.for_checks(repository.attempt("echo VALUE=2 > src/pkg/__init__.py").commit)


def with_mounts(repository):
    if not (access := repository.access()).sandbox.has_mounts:
        pytest.skip("it needs mounts")
    return access


@pytest.mark.parametrize("pointer", ["pth", "finder", "PYTHONPATH"])
def test_python_imports_the_workspace(repository, editable, pointer):
    repository.env["PATH"] = f"{repository.repo}/.venv/bin:{repository.env['PATH']}"
    if pointer == "PYTHONPATH":
        (editable / "__editable__.pkg.pth").unlink()
        repository.env["PYTHONPATH"] = f"{repository.repo}/src"
    elif pointer == "finder":
        (editable / "__editable__.pkg.pth").write_text("import __editable___pkg_finder\n")
        mapping = {"pkg": f"{repository.repo}/src/pkg"}
        (editable / "__editable___pkg_finder.py").write_text(f"MAPPING = {mapping}\n")
    workspace, lane = changed_package(repository), repository.lane.path
    for sandbox in (True, False):
        access = repository.access(sandbox=sandbox)
        assert repository.gate(access, workspace, SHOW) == (0, "2\n")
        of_agent = access.for_agent(lane, [], [], []).environment(repository.env)
        assert repository.sh(SHOW, lane, of_agent) == "2\n"


def test_so_does_an_environment_that_only_the_gate_names(repository, editable):
    gate, workspace = f"{repository.repo}/.venv/bin/{SHOW}", changed_package(repository)
    assert repository.gate(with_mounts(repository), workspace, gate) == (0, "2\n")


def test_a_link_into_the_checkout_leads_to_the_workspace(repository):
    repository.commit({"lib/index.js": "old\n", "check.sh": "exit 0\n", ".gitignore": "deps\n"})
    repository.sh(
        "mkdir lib/deps; touch lib/deps/installed lib/unfinished.js; ln -s $PWD/lib ~/linked",
        repository.repo,
    )
    work = repository.attempt("echo new > lib/index.js; echo 'exit 1' > check.sh")
    access, workspace = with_mounts(repository), repository.for_checks(work.commit)
    gate = "cd ~/linked && grep new index.js && ls deps/installed && ! ls unfinished.js"
    assert repository.gate(access, workspace, gate)[0] == 0
    # A script that a gate names in the developer's checkout is the developer's.
    assert repository.gate(access, workspace, f"sh {repository.repo}/check.sh")[0] == 0
