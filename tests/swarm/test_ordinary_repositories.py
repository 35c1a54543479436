"""Packages, `setup` and read-only folders, as real repositories have them."""

from tests.support.swarm import AS_A_USER, task


def test_read_only_folders_are_cleared(project):
    project.commit({".gitignore": "cache/\n", "src/old": "old\n"})
    leave = "mkdir -p cache/x; touch cache/x/y.pyc; chmod 555 cache/x cache src"
    script = f"echo a > src/a; finish; chmod 000 a.txt; {leave}"
    # The gate runs in one workspace three times: before the task, after it, and at the end.
    project.write([task("a", touches=".", gates=[leave])], script, max_attempts=1)
    project.cli_under(AS_A_USER, "run", "--no-wait")
    assert project.landed("src/a") == project.landed("a.txt") == "a\n"
    assert not project.facts("setback") and not list(project.home.glob("landing/epoch*"))
    assert not project.worktree("a").exists()


def test_a_setup_that_a_conflict_breaks_in_a_package_goes_to_the_agent(project):
    project.commit({"api/locked": "base\n", ".gitignore": "installed\n"})
    setup = "touch installed; ! grep -q '^<<<<<<<' locked || { echo The lock is broken.; exit 1; }"
    # Tasks that share a file never run side by side, so the developer adds the other dependency.
    script = """
    cd api; test -f installed || exit
    [ $A = 1 ] && echo a >> locked && mark ready && cue go && exit
    printf 'base\\na\\nb\\n' > locked
    """
    tasks = [task("a", touches="api", gates=["test -f installed && grep -x a locked"])]
    project.write(tasks, script, workdir="api", setup=setup, max_attempts=2)
    run = project.start("run", "--no-wait")
    project.marked("ready")
    project.commit({"api/locked": "base\nb\n"})
    project.git("branch", "-f", "swarm/demo", "main")
    project.cue("go")

    assert project.exit_code(run) == 0
    brief = project.brief("a", 2)
    assert "The lock is broken.\n" in brief.partition("`setup` has failed")[2]
    assert "- api/locked" in brief.partition("## Conflicts")[2]
    assert "api" in brief.partition("The gates run in")[2].partition("\n")[0]
    assert project.landed("api/locked") == "base\na\nb\n"
