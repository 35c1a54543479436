"""What a workspace keeps, and gets from another, with the real tools."""

import os
import shutil
import subprocess

import pytest

from orchestrator.model.preparation import Preparation
from orchestrator.workspace.dependency_files import any_decides
from tests.workspace.repository import TASK

RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")
VENV = "python3 -m venv --without-pip .venv"


def run(workspace, command):
    done = subprocess.run(command, shell=True, cwd=workspace.path, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def holding(repository, number=0):
    path = repository.layout.landing_trees / f"epoch1-{number}"
    workspace = repository.workspaces.for_checks(path)
    workspace.hold(commit := repository.git("rev-parse", "HEAD").strip(), cold=False)
    repository.workspaces.seed(workspace.dependencies, commit)
    return workspace, commit


def installed(repository, install, also="true"):
    repository.workspaces.prepare_by(Preparation(install))
    workspace, commit = holding(repository)
    note = workspace.dependencies.begin("install", commit)
    assert run(workspace, f"{install} && {also}")[0] == 0
    note()
    return workspace


def test_a_new_workspace_gets_an_environment_that_names_its_own_folder(repository):
    first = installed(repository, VENV)
    second, commit = holding(repository, 1)
    assert not second.steps_for(commit)
    first.discard()
    found = run(second, ". .venv/bin/activate; python -c 'import sys; print(sys.prefix)'")
    assert found == (0, f"{second.path}/.venv\n")


@pytest.mark.parametrize(
    ("install", "also"),
    [(VENV, r"printf '\0%s' $PWD > .venv/binary"), (f"{VENV} && true 'elsewhere too'", "true")],
)
def test_what_may_not_move_is_not_copied(repository, install, also):
    installed(repository, install, also)
    second, commit = holding(repository, 1)
    assert second.steps_for(commit) == {"install": install} and not second.untracked()


@pytest.mark.parametrize(
    ("script", "made", "is_kept"),
    [
        ("tsc", "lib", False),
        ("prisma generate", "node_modules", False),
        ("husky", "node_modules", True),
    ],
)
def test_an_install_that_builds_the_source_runs_for_each_tree(repository, script, made, is_kept):
    repository.commit({"package.json": f'{{"scripts": {{"prepare": "{script}"}}}}'})
    installed(repository, f"mkdir {made}")
    workspace, commit = holding(repository)
    assert (not workspace.steps_for(commit), (workspace.path / made).exists()) == (is_kept, is_kept)


def test_what_setup_adds_to_the_dependencies_is_made_anew(repository):
    workspace = installed(repository, "mkdir node_modules")
    note = workspace.dependencies.begin("setup", repository.git("rev-parse", "HEAD").strip())
    (generated := workspace.path / "node_modules/generated").touch()
    note()
    assert not workspace.steps_for(holding(repository)[1]) and not generated.exists()


def test_nothing_is_copied_through_a_link(repository):
    repository.commit({"tools/a.txt": "a\n"})
    installed(repository, "python3 -m venv --without-pip tools/.venv")
    repository.git("rm", "-rq", "tools")
    (repository.repo / "tools").symlink_to(repository.shared)
    repository.git("add", "tools")
    repository.git("commit", "-qm", "Link")
    holding(repository, 1)
    assert not list(repository.shared.iterdir())


def test_an_agents_git_leaves_an_environment_that_the_repository_does_not_ignore(repository):
    repository.commit({".gitignore": "bin\nlib\n"})
    installed(repository, VENV)
    repository.workspaces.ensure(TASK)
    assert (
        repository.changed(repository.attempt("git add -A; git reset --hard; git clean -fd")) == []
    )
    assert not repository.workspaces.needs_install(TASK)


def test_a_lane_that_has_lost_its_dependencies_installs_again(repository):
    workspaces = repository.workspaces
    installed(repository, VENV)
    workspaces.ensure(TASK)
    assert not workspaces.needs_install(TASK)
    assert repository.changed(repository.attempt("git clean -xdfq")) == []
    assert workspaces.needs_install(TASK)


@pytest.mark.parametrize(
    ("path", "install", "decides"),
    [
        ("web/package.json", "npm ci", True),
        ("requirements/dev.txt", "true", True),
        ("tools/deps.sh", "cd tools && ./deps.sh", True),
        ("Makefile", "make deps", True),
        ("Makefile", "npm ci", False),
        ("src/app.js", "npm ci", False),
    ],
)
def test_which_files_decide_what_is_installed(path, install, decides):
    assert any_decides([path], Preparation(install)) is decides


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs Cargo")
def test_cargo_builds_only_what_changed_and_leaves_no_program_that_is_gone(repository, monkeypatch):
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    manifest = '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n'
    programs = {f"src/bin/{name}.rs": "fn main() {}\n" for name in ("kept", "gone")}
    repository.commit({"Cargo.toml": manifest, **programs})
    workspace, _ = holding(repository)
    assert run(workspace, "cargo build --offline")[0] == 0
    repository.git("rm", "-q", "src/bin/gone.rs")
    repository.git("commit", "-qm", "Remove a program")
    holding(repository)
    code, said = run(workspace, "cargo build --offline && target/debug/kept")
    assert code == 0 and "Compiling" not in said
    assert not (workspace.path / "target/debug/gone").exists()
