"""What a lane made is landed, kept or named."""

import shutil

import pytest

from tests.support.swarm import COMMIT, task

HALF_THEN_REST = "[ $A = 1 ] && echo half > half.txt && mark ready && cue never; finish"


def test_work_outlives_the_state_folder_after_a_stop(project):
    project.write([task("a")], HALF_THEN_REST, setup="touch made")
    run = project.start()
    project.marked("ready")
    project.cli("stop")
    assert project.exit_code(run) == 130
    shutil.rmtree(project.root / "state")
    project.git("gc", "-q", "--prune=now")
    project.cli("run")
    assert project.git("diff", "--name-only", "main", "swarm/demo").split() == ["a.txt", "half.txt"]


def test_a_running_lanes_work_is_saved_as_it_changes(project):
    project.write([task("a")], HALF_THEN_REST, checkpoint_interval="100ms")
    project.start()
    project.marked("ready")
    project.wait(lambda: "half.txt" in project.git("ls-tree", "refs/swarmlead/demo/work/T-a"))
    project.kill_everything()
    shutil.rmtree(project.root / "state")
    project.cli("run")
    assert project.landed("half.txt") == "half\n"


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("echo new > fixtures/new.json", "fixtures/new.json"),
        ("echo more >> fixtures/old.json", "fixtures/old.json"),
        ("echo mine >> generated.cfg", "generated.cfg"),
        ("echo idea > README.md; git stash -q", "a stash"),
        (f"git switch -qc idea; {COMMIT} --allow-empty -m Idea; git switch -q -", "branch idea"),
        ("mkdir -p __pycache__ dist node_modules/x; touch __pycache__/a.pyc dist/a.js", None),
        ("python3 -m venv --without-pip env; touch env/lib/a.py", None),
    ],
)
def test_what_did_not_land_is_kept_and_named_unless_it_is_build_output(project, script, named):
    project.commit({".gitignore": "*.cfg\ndist/\n", "package.json": "{}\n"})
    (project.repo / "fixtures").mkdir()
    (project.repo / "fixtures/old.json").write_text("old\n")
    setup = "date +%N > generated.cfg"
    project.write([task("a")], f"{script}; finish", copy="fixtures", setup=setup, max_attempts=1)
    said = project.cli("run", "--no-wait").stdout
    assert project.worktree("a").exists() == bool(named)
    assert named is None or (named in said and named in project.cli("report").stdout)
    assert [path.name for path in (project.repo / "fixtures").iterdir()] == ["old.json"]


def test_a_stash_is_kept_when_the_work_moves_onto_a_newer_branch(project):
    script = """
    [ $T = b ] && cue started-a-1 && finish && exit
    [ $A = 2 ] && finish && exit
    echo idea > README.md; git stash -q; cue go
    """
    project.write([task("a"), task("b")], script)
    run = project.start()
    project.wait_for("landed", task="T-b")
    project.cue("go")
    assert project.exit_code(run) == 0
    kept = project.facts("warned")[0]["text"].rpartition("kept as ")[2]
    assert project.git("--git-dir", kept, "show", "stash:README.md") == "idea\n"


def test_the_lanes_index_decides_about_ignored_files(project):
    project.commit({"old.gen": "old\n", "stays.gen": "stays\n"})
    project.commit({".gitignore": "*.gen\n"})
    script = "touch new.gen other.gen; git add -f new.gen; git rm -q --cached old.gen; finish"
    project.write([task("a", touches=".")], script)
    project.cli("run")
    changes = project.git("diff", "--name-status", "--no-renames", "main", "swarm/demo")
    assert changes.split() == ["A", "a.txt", "A", "new.gen", "D", "old.gen"]


def test_files_folders_and_links_may_take_each_others_place(project):
    project.commit({"was-file": "1\n", "was-folder/x": "2\n", "linked/x": "3\n", "tool": "4\n"})
    script = """
    rm -r was-file was-folder linked; mkdir was-file; echo 5 > was-file/x; echo 6 > was-folder
    ln -s was-file linked; chmod +x tool; touch 'a "b\nc'
    git update-index --assume-unchanged README.md; echo edited > README.md; finish
    """
    project.write([task("a", touches=".")], script, max_attempts=1)
    project.cli("run", "--no-wait")
    listing = project.git("ls-tree", "-r", "-z", "swarm/demo").split("\0")[:-1]
    assert {line.partition("\t")[2]: line[:6] for line in listing} == {
        **dict.fromkeys(["README.md", "a.txt", 'a "b\nc', "was-file/x", "was-folder"], "100644"),
        "linked": "120000",
        "tool": "100755",
    }
    assert project.landed("README.md") == "edited\n"
