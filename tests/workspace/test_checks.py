"""A gate sees the code under test, and nothing of the developer's build or of an earlier gate."""

import venv

import pytest


def test_the_refs_and_stash_of_one_gate_do_not_reach_the_next(repository):
    repository.git("tag", "v1")
    workspace = repository.for_checks()
    look = "git for-each-ref; git stash list; git reflog; git status -sb; ls .git/hooks"
    before, undo = repository.sh(look, workspace.path), workspace.remember().restore
    gate = """
    git tag -d v1; git tag v2; git switch -qc mine; git pack-refs --all
    git update-ref refs/x/y HEAD; echo more >> README.md; git stash -q; touch .git/hooks/pre-commit
    """
    repository.sh(gate, workspace.path)
    undo()
    assert repository.sh(look, workspace.path) == before


@pytest.mark.parametrize("developer_has_built", [True, False])
def test_a_linked_package_has_the_workspaces_build(repository, developer_has_built):
    build = "mkdir lib; cp index.js lib\n"
    ignored = "/lib/\nnode_modules\n"
    repository.commit({"index.js": "old\n", "build.sh": build, ".gitignore": ignored})
    repository.sh(
        "mkdir node_modules; echo dep > node_modules/dep; ln -s $PWD ~/l", repository.repo
    )
    if developer_has_built:
        repository.sh(build, repository.repo)
    if not (access := repository.access()).sandbox.has_mounts:
        pytest.skip("it needs mounts")
    workspace = repository.for_checks(repository.attempt("echo new > index.js").commit)
    (workspace.path / "test.sh").write_text("cat ~/l/lib/index.js ~/l/node_modules/dep")
    gate = "! sh test.sh >/dev/null 2>&1 && sh build.sh && sh test.sh"
    assert repository.gate(access, workspace, gate) == (0, "new\ndep\n")


def test_without_mounts_an_environment_in_the_checkout_imports_the_workspace(repository):
    repository.commit({"src/pkg.py": "print('old')\n", ".gitignore": ".venv/\n"})
    venv.create(repository.repo / ".venv", symlinks=True)
    site = next(repository.repo.glob(".venv/lib/*/site-packages"))
    (site / "__editable__.pkg.pth").write_text(f"{repository.repo}/src\n")
    workspace = repository.for_checks(repository.attempt("echo 'print(2)' > src/pkg.py").commit)
    gate = f"{repository.repo}/.venv/bin/python -c 'import pkg'"
    assert repository.gate(repository.access(sandbox=False), workspace, gate) == (0, "2\n")
