"""Which of a lane's files land, and that the others are kept or named."""

import pytest

VENV = "mkdir -p {0}/bin {0}/lib; touch {0}/pyvenv.cfg {0}/lib/dep.py; ln -s /bin/sh {0}/bin/python"
CMAKE = "mkdir -p {0}/CMakeFiles; touch {0}/CMakeCache.txt {0}/CMakeFiles/log"


def why_kept(repository, made=(), **options):
    return repository.workspaces.remove_if_landed("T-a", made, **options)


@pytest.mark.parametrize(
    "script",
    [
        "touch new/CMakeCache.txt",
        f"{CMAKE.format('new')}; touch new/CMakeLists.txt",
        "touch new/pyvenv.cfg; git add -f new/pyvenv.cfg",
        "touch new/CACHEDIR.TAG",
    ],
)
def test_source_beside_a_tools_file_lands(repository, script):
    repository.commit({".gitignore": "pyvenv.cfg\n"})
    changed = repository.changed(repository.attempt(f"mkdir new; touch new/main.c; {script}"))
    assert "new/main.c" in changed and "new/CMakeFiles/log" not in changed


@pytest.mark.parametrize("tool", [VENV, CMAKE])
def test_a_tools_folder_does_not_land_and_source_in_it_is_named(repository, tool):
    assert not repository.changed(repository.attempt(f"{tool.format('new')}; touch new/mine.py"))
    assert "outside git: new/mine.py;" in why_kept(repository)
    repository.attempt("rm new/mine.py")
    assert why_kept(repository) is None


def test_an_agents_file_in_a_folder_that_setup_made_is_kept(repository):
    repository.attempt("echo 1 > gen/mine.py", setup="mkdir gen; touch gen/stub.py")
    assert "did not land: gen/mine.py;" in why_kept(repository, ["gen"])
    assert why_kept(repository, ["gen"], force=True) is None
    assert not repository.lane.path.exists()


def test_a_change_in_a_copied_folder_with_a_builds_name_is_kept(repository):
    repository.commit({"package.json": "{}\n", ".gitignore": "out\ndist\n"})
    repository.sh("mkdir out; touch out/data out/untouched", repository.repo)
    repository.copied = ["out"]
    repository.attempt("echo 1 > out/data; mkdir dist; touch dist/index.js")
    assert "outside git: out/data;" in why_kept(repository)


@pytest.mark.parametrize("tag", ["git tag", "git tag -am Mine"])
def test_a_commit_that_only_a_new_tag_holds_is_kept(repository, tag):
    repository.attempt(f"git commit -q --allow-empty -m Try; {tag} try; git reset -q HEAD~")
    assert why_kept(repository) == "its own repository has the tag try"
    repository.attempt(f"git tag -d try; {tag} on-the-base")
    assert why_kept(repository) is None


def test_a_rejection_can_name_an_uncommitted_edit_in_a_submodule(repository):
    repository.git("clone", "-q", ".", "../library")
    repository.git(
        "-c", "protocol.file.allow=always", "submodule", "add", "-q", "../library", "lib"
    )
    repository.git("commit", "-qm", "Add a submodule")
    first = repository.attempt("true")
    lane, checked = repository.lane, repository.root / "checked"
    assert lane.unseen_by_checks(first.tree, checked) == ""
    work = repository.attempt("echo more >> lib/README.md")
    assert "changes in the submodule lib" in lane.unseen_by_checks(work.tree, checked)


def test_a_partial_clone_fetches_what_its_history_lacks(repository):
    repository.commit({"README.md": "Rewritten.\n"})
    repository.git("config", "uploadpack.allowFilter", "true")
    upstream = repository.repo.rename(repository.root / "upstream")
    clone = ("clone", "-q", "--filter=blob:none", f"file://{upstream}", repository.repo)
    repository.git(*clone, cwd=repository.root)
    repository.attempt("git log -p > history; grep -q '^-A project' history; ! git push -q origin")
