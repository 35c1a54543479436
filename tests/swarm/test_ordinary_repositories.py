"""Submodules, filters, line endings, packages and `setup`, as real repositories have them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.swarm import AS_A_USER, COMMIT, task

LOCAL = ("-c", "protocol.file.allow=always")
# `.ci/install` puts a git there that has hooks in its configuration.
NEW_GIT = Path(__file__).parents[2] / ".new-git/bin"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.mark.parametrize("content", [b"@echo off\r\nexit\r\n", b"mixed\r\nendings\n"])
def test_a_file_stored_against_its_line_ending_rule_stays_as_it_is(project, content):
    (project.repo / "gradlew.bat").write_bytes(content)
    project.git("add", "gradlew.bat")
    project.commit({".gitattributes": "*.bat text eol=crlf\n"})
    script = "touch -d 2001-01-01 gradlew.bat; printf 'new\\r\\n' > $T.bat; finish"
    tasks = [task(name, touches=[f"{name}.*"]) for name in "ab"]
    project.write(tasks, script, max_attempts=1)
    project.cli("run", "--no-wait")
    changed = project.git("diff", "--name-only", "main", "swarm/demo").split()
    assert changed == ["a.bat", "a.txt", "b.bat", "b.txt"]
    assert project.git("cat-file", "-s", "swarm/demo:a.bat") == "4\n"


@pytest.fixture
def library(project, new_project):
    """A submodule at `lib`, which has one of its own."""
    library, inner = new_project("library"), new_project("inner")
    inner.commit({"deep.txt": "deep\n"})
    library.git(*LOCAL, "submodule", "add", "-q", inner.repo, "inner")
    library.commit({"data.txt": "one\n"})
    project.git(*LOCAL, "submodule", "add", "-q", "../library", "lib")
    project.git("commit", "-qm", "Add a submodule")
    return library


@pytest.mark.parametrize("initialised", [True, False])
def test_submodules_are_there(project, library, initialised):
    if not initialised:
        project.git("submodule", "deinit", "-q", "-f", "lib")
        shutil.rmtree(project.repo / ".git/modules")
    config = (project.repo / ".git/config").read_bytes()
    gates = ["grep -f lib/data.txt a.txt", "rm lib/data.txt", "cat lib/data.txt lib/inner/deep.txt"]
    script = 'cp lib/data.txt a.txt; mark status "$(git status --porcelain)"'
    tasks = [task("a", gates=gates, must_fail_first=gates[0])]
    project.write(tasks, script, setup="git submodule update --init --recursive", max_attempts=1)
    project.cli("run", "--no-wait")
    assert (project.landed("a.txt"), project.marked("status")) == ("one\n", "?? a.txt")
    assert not project.worktree("a").exists()
    assert (project.repo / ".git/config").read_bytes() == config


def test_a_submodule_moves_only_to_a_commit_that_others_can_get(project, library):
    library.commit({"data.txt": "two\n"})
    script = f"""
    cd lib; [ $A = 1 ] && echo two > data.txt && {COMMIT} -am Mine && exit
    git fetch -q {library.repo} main; git reset -q --hard FETCH_HEAD
    """
    project.write([task("a", touches="lib", gates=["grep two lib/data.txt"])], script)
    project.cli("run", "--no-wait")
    assert "nobody else could check it out" in project.facts("rejected")[0]["reason"]
    assert project.git("rev-parse", "swarm/demo:lib") == library.git("rev-parse", "HEAD")


def test_files_in_a_submodule_are_kept(project, library):
    project.write([task("a")], "echo 1 > lib/new.c; finish")
    project.cli("run")
    assert "submodule lib" in project.cli("clean", "--ignored").stdout
    assert (project.worktree("a") / "lib/new.c").exists()


@needs("git-lfs")
def test_lfs_files_are_whole_in_a_workspace_and_pointers_in_the_commit(project):
    project.git("lfs", "install", "--local")
    project.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "large\n"})
    script = f"""
    rm old.bin; git checkout -q old.bin; cat old.bin old.bin > a.bin
    git add -A && {COMMIT} -m Large; mark status "clean$(git status --porcelain)"
    """
    gate = 'test "$(cat old.bin a.bin | grep -c large)" = 3'
    project.write([task("a", touches="a.bin", gates=[gate])], script, max_attempts=1)
    project.cli("run", "--no-wait")
    assert project.landed("a.bin").startswith("version https://git-lfs")
    assert project.git("cat-file", "--filters", "swarm/demo:a.bin") == "large\nlarge\n"
    assert project.marked("status") == "clean"


@needs("git-crypt")
def test_an_unlocked_git_crypt_repository_works(project):
    project.git("crypt", "init")
    project.commit({".gitattributes": "*.key filter=git-crypt\n", "old.key": "plain\n"})
    script = f"cp old.key a.key; git add -A && {COMMIT} -m Key && mark committed"
    tasks = [task("a", touches="a.key", gates=["grep plain a.key && grep plain old.key"])]
    project.write(tasks, script, max_attempts=1)
    project.cli("run", "--no-wait")
    assert project.marked("committed")
    assert project.git("rev-parse", "swarm/demo:a.key") == project.git("rev-parse", "main:old.key")


def test_a_shallow_clone_has_its_history_and_tags_in_a_lane(project, new_project):
    upstream = new_project("upstream")
    upstream.commit({"second": "2\n"})
    upstream.git("tag", "v1.0")
    project.git("fetch", "-q", "--depth=1", "--tags", f"file://{upstream.repo}", "main")
    project.git("reset", "-q", "--hard", "FETCH_HEAD")
    project.write([task("a")], "git log >&2 && git describe --tags > a.txt", max_attempts=1)
    project.cli("run", "--no-wait")
    assert project.landed("a.txt") == "v1.0\n"


def test_read_only_folders_are_cleared(project):
    project.commit({".gitignore": "cache/\n", "src/a": "a\n"})
    leave = "mkdir -p cache/x; touch cache/x/y.pyc; chmod 555 cache/x cache src"
    script = f"echo $T > src/$T; finish; chmod 000 $T.txt; {leave}"
    tasks = [task(n, needs, touches=".", gates=[leave]) for n, needs in (("a", []), ("b", ["a"]))]
    project.write(tasks, script, max_attempts=1)
    project.cli_under(AS_A_USER, "run", "--no-wait")
    assert project.landed("src/b") == project.landed("b.txt") == "b\n"
    assert not project.facts("setback") and not list(project.home.glob("landing/epoch*"))
    assert not project.worktree("b").exists()


def test_commands_run_in_the_workdir(project):
    project.commit({"packages/api/old": "old\n", ".gitignore": "installed\n"})
    fields = {
        "touches": "packages/api",
        "gates": ["test -f installed -a -f new"],
        "must_fail_first": True,
    }
    tasks = [task("a", compare={"command": "wc -l < old"}, **fields)]
    script = "test -f packages/api/installed && touch packages/api/new"
    project.write(tasks, script, workdir="packages/api", setup="touch installed", max_attempts=1)
    project.cli("check", "--try")
    project.cli("run", "--no-wait")
    assert "packages/api" in project.brief("a").partition("The gates run in")[2]
    project.write(tasks, workdir="packages/gone")
    assert "workdir" in project.cli("check", code=2).stderr


def test_a_setup_that_an_agent_has_broken_goes_to_that_agent(project):
    project.commit({"wanted": "a\n", "locked": "a\n"})
    setup = "cmp -s wanted locked || { echo The lock file is stale.; exit 1; }"
    script = "[ $A = 1 ] && echo b >> wanted || cp wanted locked; finish"
    project.write([task("a", touches=".")], script, setup=setup, max_attempts=2)
    project.cli("run", "--no-wait")
    assert "lock file is stale" in project.brief("a", 2).partition("`setup` has failed")[2]
    assert project.landed("locked") == "a\nb\n"


def test_so_does_one_that_a_conflict_of_two_dependencies_breaks(project):
    project.commit({"locked": "base\n"})
    # Tasks that share a file never run side by side, so the developer adds the other one.
    script = """
    finish; [ $A = 1 ] && echo a >> locked && mark ready && cue go && exit
    printf 'base\\na\\nb\\n' > locked
    """
    project.write([task("a", touches=".")], script, setup="! grep '^<<<<<<<' locked")
    run = project.start()
    project.marked("ready")
    project.commit({"locked": "base\nb\n"})
    project.git("branch", "-f", "swarm/demo", "main")
    project.cue("go")
    assert project.exit_code(run) == 0
    brief = project.brief("a", 2)
    assert "`setup` has failed" in brief and "- locked" in brief.partition("## Conflicts")[2]


def test_a_setup_that_cannot_work_on_the_base_stops_run_before_any_agent(project):
    project.write([task("a")], setup="echo No such package.; exit 7")
    said = project.cli("run", code=2).stderr
    assert "exits with 7" in said and "No such package." in said
    assert project.folder is None and not list(project.shared.glob("started-*"))


def test_hooks_of_the_configuration_do_not_run_in_the_leads_steps(project):
    git = shutil.which("git", path=NEW_GIT) or shutil.which("git")
    project.env["PATH"] = f"{os.path.dirname(git)}:{project.env['PATH']}"
    project.git("config", "hook.my.guard.command", f"touch {project.shared}/ran; false")
    for event in ("reference-transaction", "post-index-change", "post-checkout"):
        project.git("config", "--add", "hook.my.guard.event", event)
    asking = ["git", "hook", "list", "post-checkout"]
    if subprocess.run(asking, cwd=project.repo, env=project.env, capture_output=True).returncode:
        pytest.skip("this git has no hooks in its configuration")
    project.write([task("a")], max_attempts=1)
    project.cli("run", "--no-wait")
    assert not (project.shared / "ran").exists()
