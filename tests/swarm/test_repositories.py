"""Real repositories are untidy, and so is what agents leave in them."""

import os
import signal

import pytest

from orchestrator.system.processes import any_marked
from tests.support.swarm import COMMIT, alive, task


def test_an_ignored_file_keeps_its_worktree_unless_the_landing_made_it_too(project):
    project.commit({".gitignore": "build/\nmade/\n"})
    script = "[ $T = a ] && mkdir -p src/build && echo 1 > src/build/mod.py; finish"
    project.write(
        [task("a", touches=["a.txt", "src"]), task("b")],
        script,
        setup="mkdir -p made; touch made/x",
    )
    assert "files outside git: src/build/mod.py" in project.cli("run").stdout
    assert not project.worktree("b").exists()
    assert "--ignored" in project.cli("clean").stdout
    assert (project.worktree("a") / "src/build/mod.py").exists()
    project.cli("clean", "--ignored")
    assert not project.worktree("a").exists()


def test_a_brief_names_the_ignored_file_that_its_gate_missed(project):
    project.commit({".gitignore": "a.txt\n"})
    project.write([task("a", touches=".")], "[ $A = 2 ] && rm .gitignore; finish")
    project.cli("run")
    assert "gates do not see what git ignores: a.txt" in project.brief("a", 2)


@pytest.mark.parametrize("then", [f"git add . && {COMMIT} -m app", "true"])
def test_a_nested_repository_returns_to_its_lane(project, then):
    script = f"""
    [ $A = 1 ] && (git init -q app && cd app && echo 1 > main.c && {then})
    [ $A = 2 ] && rm -rf app/.git
    true
    """
    project.write([task("a", touches="app", gates=["test -d app"])], script)
    project.cli("run")
    assert "app" in project.facts("rejected")[0]["reason"]
    assert project.landed("app/main.c") == "1\n"


@pytest.mark.parametrize(
    "script",
    [
        "rm -r .git; git init -q; finish",
        "git sparse-checkout set --cone docs; mkdir src; echo 1 > src/x; finish",
        "git switch -q swarm/demo; finish",
        'touch "$(git rev-parse --git-dir)/index.lock"; finish',
    ],
)
def test_work_lands_whatever_the_agent_did_to_its_checkout(project, script):
    project.write([task("a", touches=".")], script, max_attempts=1)
    project.cli("run", "--no-wait")
    assert project.landed("a.txt") == "a\n"
    assert project.landed("README.md") == "A project.\n"


def test_a_gate_cannot_fix_the_tree_for_the_next_one(project):
    gates = ["sed -i.old s/bad/good/ a.txt", "grep good a.txt && grep set README.md"]
    script = "git checkout -q README.md; [ $A = 1 ] && echo bad > a.txt || echo good > a.txt"
    project.write([task("a", gates=gates)], script, setup="echo set > README.md")
    project.cli("run")
    assert project.landed("a.txt") == "good\n"


def test_what_setup_starts_runs_until_the_gates_are_over(project):
    project.commit({".gitignore": "service\n"})
    gate = "kill -0 $(cat service) && test -f a.txt"
    project.write([task("a", gates=[gate])], setup="sleep 600 & echo $! > service", max_attempts=1)
    project.cli("run", "--no-wait")
    assert not any_marked(project.marker)


def test_a_child_without_an_environment_dies_with_its_killed_keeper(project):
    script = """
    [ $A = 2 ] && finish && exit
    (env -i /bin/sleep 600 & mark in-session $!)
    setsid env -i /bin/sleep 600 & mark in-tree $!
    mark keeper $PPID; cue never
    """
    project.write([task("a")], script)
    project.start()
    os.kill(int(project.marked("keeper")), signal.SIGKILL)
    project.marked("started-a-2")
    assert not alive(project.marked("in-session")) and not alive(project.marked("in-tree"))


def test_check_leaves_the_index_alone_and_says_what_will_surprise(project):
    (project.repo / "agent.sh").write_text("true\n")
    tasks = [task("a", brief="Connect as hunter2hunter2.")]
    project.write(tasks, agents={"local": {"command": ["no-such-shell", "agent.sh"]}})
    os.utime(project.repo / "README.md", (1, 1))
    index = (project.repo / ".git/index").read_bytes()
    env = {"DB_PASSWORD": "hunter2hunter2"}
    said = project.cli("check", env=env).stdout
    for part in ("no-such-shell, is not on PATH", "agent.sh", "value of DB_PASSWORD"):
        assert part in said
    assert (project.repo / ".git/index").read_bytes() == index


def test_check_shows_an_open_escalation(project):
    project.write([task("a")], "exit 1", max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    assert "T-a needs you (C4)" in project.cli("check").stdout
    assert project.status()["tasks"][-1]["state"] == "pending"


def test_the_developers_own_plans_stay_visible_to_git(project):
    project.commit({".dwp/plans/PLAN_001_mine/README.md": "Mine.\n"})
    project.write([task("a")])
    project.cli("run")
    (project.repo / ".dwp/plans/PLAN_001_mine/new.md").write_text("New.\n")
    untracked = project.git("status", "--porcelain").split()[1::2]
    assert untracked == [".dwp/plans/PLAN_001_mine/new.md", "swarm.toml"]


def test_a_linked_plan_folder_is_refused(project):
    (project.root / "elsewhere").mkdir()
    (project.repo / ".dwp").symlink_to(project.root / "elsewhere")
    project.write([task("a")])
    assert "behind a link" in project.cli("run", code=2).stderr
    assert not list((project.root / "elsewhere").iterdir())


def test_the_plan_is_found_from_a_lane_and_after_git_clean(project):
    project.write([task("a")], "cue never")
    run = project.start()
    project.marked("started-a-1")
    project.cli("retry", "a", code=4)
    project.cli("stop", cwd=project.worktree("a"))
    assert project.exit_code(run) == 130
    project.cli("lead", "takeover", code=4)
    project.git("clean", "-fdxq", ".dwp")
    assert "restored .dwp/plans/" in project.cli("status").stderr


def test_ctrl_c_after_a_release_stops_the_lanes(project):
    project.write([task("a")], "cue never")
    run = project.start()
    project.marked("started-a-1")
    project.cli("lead", "release")
    run.send_signal(signal.SIGINT)
    assert project.exit_code(run) == 130
    assert not any_marked(project.marker)


def test_stop_ends_the_gate_of_a_lead_that_died_with_its_deputy(project):
    project.write([task("a", gates=[f"echo $$ > {project.shared}/gate; sleep 600"])])
    run = project.start()
    project.marked("gate")
    run.send_signal(signal.SIGSTOP)
    (deputy,) = (project.home / "members").glob("*.json")
    os.kill(int(deputy.name.partition("-")[0]), signal.SIGKILL)
    run.kill()
    project.cli("stop")
    assert not any_marked(project.marker)
