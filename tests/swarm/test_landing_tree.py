"""Checks see the tree that lands, whatever points at the developer's checkout."""

import sys
import venv

import pytest

from tests.support.swarm import COMMIT, WITHOUT_NAMESPACES, task

# A syntax error, which the developer's own code does not have, and then the right change.
WRONG_THEN_RIGHT = """
[ $A = 1 ] && echo 'def (' > src/pkg/__init__.py || echo 'VALUE = 2' > src/pkg/__init__.py
python3 -c 'import pkg; print(pkg.VALUE)' > "$S/agent-saw-$A"; true
"""
GATE = "python3 -c 'import pkg; assert pkg.VALUE == 2'"


@pytest.fixture
def editable(project):
    """As `pip install -e .` leaves it, in an environment that is not on PATH."""
    project.commit({"src/pkg/__init__.py": "VALUE = 1\n", ".gitignore": ".venv/\n__pycache__/\n"})
    venv.create(project.repo / ".venv", symlinks=True)
    site = next(project.repo.glob(".venv/lib/*/site-packages"))
    (site / "__editable__.pkg.pth").write_text(f"{project.repo}/src\n")
    return site


def assert_judged_by_its_own_code(project):
    (rejection,) = project.facts("rejected")
    assert "SyntaxError" in (project.folder / rejection["log"]).read_text()
    assert project.landed("src/pkg/__init__.py") == "VALUE = 2\n"


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize("pointer", ["pth", "finder", "PYTHONPATH"])
def test_python_imports_the_workspace(project, editable, pointer, sandbox):
    project.env["PATH"] = f"{project.repo}/.venv/bin:{project.env['PATH']}"
    if pointer == "PYTHONPATH":
        (editable / "__editable__.pkg.pth").unlink()
        project.env["PYTHONPATH"] = f"{project.repo}/src"
    elif pointer == "finder":
        (editable / "__editable__.pkg.pth").write_text("import __editable___pkg_finder\n")
        mapping = {"pkg": f"{project.repo}/src/pkg"}
        (editable / "__editable___pkg_finder.py").write_text(f"MAPPING = {mapping}\n")
    project.write([task("a", touches="src", gates=[GATE])], WRONG_THEN_RIGHT, sandbox=sandbox)
    project.cli("run", "--no-wait")
    assert_judged_by_its_own_code(project)
    assert project.marked("agent-saw-2") == "2"


@pytest.mark.skipif(sys.platform != "linux", reason="it needs mounts")
def test_so_does_an_environment_that_only_the_gate_names(project, editable):
    gate = f"{project.repo}/.venv/bin/{GATE}"
    project.write([task("a", touches="src", gates=[gate])], WRONG_THEN_RIGHT)
    project.cli("run", "--no-wait")
    assert_judged_by_its_own_code(project)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs mounts")
def test_a_link_into_the_checkout_leads_to_the_workspace(project):
    project.commit({"lib/index.js": "old\n", "check.sh": "exit 0\n", ".gitignore": "deps\n"})
    for name in ("lib/deps/installed", "lib/unfinished.js"):
        (project.repo / name).parent.mkdir(exist_ok=True)
        (project.repo / name).touch()
    (project.root / "home/linked").symlink_to(project.repo / "lib")
    gates = ["cd ~/linked && grep new index.js && ls deps/installed && ! ls unfinished.js"]
    # A script that a gate names in the developer's checkout is the developer's.
    gates.append(f"sh {project.repo}/check.sh")
    script = "echo new > lib/index.js; echo 'exit 1' > check.sh"
    project.write([task("a", touches=".", gates=gates)], script, max_attempts=1)
    project.cli("run", "--no-wait")
    assert project.landed("lib/index.js") == "new\n"


@pytest.mark.parametrize("sandbox", [True, False])
def test_without_mounts_an_npm_link_is_refused_before_any_agent(project, sandbox):
    project.commit({"package.json": "{}\n"})
    (modules := project.root / "global/node_modules").mkdir(parents=True)
    (modules / "mine").symlink_to(project.repo)
    (npm := project.root / "global/npm").write_text(f"#!/bin/sh\necho {modules}\n")
    npm.chmod(0o755)
    project.env["PATH"] = f"{npm.parent}:{project.env['PATH']}"
    project.write([task("a")], sandbox=sandbox)
    said = project.cli_under(WITHOUT_NAMESPACES, "run", code=2).stderr
    assert "npm unlink --global mine" in said and project.folder is None


def test_a_sparse_checkout_hides_nothing_from_lanes_or_gates(project):
    project.commit({"in/a": "a\n", "out/b": "b\n"})
    project.git("sparse-checkout", "set", "--cone", "--sparse-index", "in")
    gate = "grep more out/b && test -f in/a && git diff --quiet HEAD"
    project.write([task("a", touches="out", gates=[gate])], "echo more >> out/b", max_attempts=1)
    project.cli("run", "--no-wait")
    assert project.landed("out/b") == "b\nmore\n"
    assert not (project.repo / "out").exists()


@pytest.mark.parametrize(
    "first",
    [
        "echo good > a.txt; git add -u",
        f"echo good > a.txt; git switch -qc fixed; {COMMIT} -am Fixed",
        "echo good > generated.txt; mkdir new; touch new/file; chmod 555 new",
        "git update-index --skip-worktree a.txt; echo good > a.txt; git config status.short true",
        "rm -rf .git a.txt",
    ],
)
def test_each_gate_starts_from_the_landing_tree(project, first):
    project.commit({".gitignore": "built\n"})
    look = "{ cat a.txt; ls; git show :a.txt HEAD:a.txt; git status -sb; git config -l; }"
    gates = [f"touch built; {look} > {project.shared}/first; {first}"]
    gates.append(f"{look} > {project.shared}/second")
    project.write([task("a", gates=gates)], max_attempts=1)
    project.cli("run", "--no-wait")
    assert project.marked("first").startswith("a\n")
    assert project.marked("second") == project.marked("first")
