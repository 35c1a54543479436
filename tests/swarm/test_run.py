"""A plan from `swarm.toml` to its branch."""

import signal

from orchestrator.system.processes import any_marked
from tests.support.swarm import account, alive, assert_valid_records, task


def developer_view(project):
    files = {
        path: path.read_bytes()
        for path in project.repo.rglob("*")
        if path.is_file() and not {".git", ".dwp"} & set(path.relative_to(project.repo).parts)
    }
    own = [(project.repo / ".git" / name).read_bytes() for name in ("index", "HEAD", "config")]
    status = project.git("--no-optional-locks", "status", "--porcelain")
    return files, own, status, project.git("rev-parse", "main")


def test_a_plan_runs_to_its_end_and_leaves_the_developers_checkout_alone(project):
    needs = {"a": "", "b": "", "c": "ab"}
    script = """
    for need in $(cat "$S/needs-$T"); do test -f $need.txt || exit 9; done
    [ $T$A = c1 ] && echo draft > c.txt || finish
    """
    tasks = [task(name, needs[name], gates=[f"grep -x {name} {name}.txt"]) for name in needs]
    project.write(tasks, script, accounts=[account(f"w{n}") for n in range(3)])
    for name, earlier in needs.items():
        (project.shared / f"needs-{name}").write_text(" ".join(earlier))
    (project.repo / "README.md").write_text("An edit in progress.\n")
    (project.repo / "staged.txt").write_text("Staged.\n")
    project.git("add", "staged.txt")
    before = developer_view(project)

    result = project.cli("run")

    assert developer_view(project) == before
    assert "will not see your uncommitted changes" in result.stderr
    assert all(project.landed(f"{name}.txt") == f"{name}\n" for name in needs)
    status = project.status()
    assert (status["plan"], status["state"]) == ("PLAN_001_demo", "done")
    attempts = {each["id"]: each["attempts"] for each in status["tasks"]}
    assert attempts == {f"T-{name}": 1 for name in needs} | {"T-c": 2, "T-final": 0}
    runs = [run["exit_code"] for run in project.events("gate_run") if run["task"] == "T-c"]
    assert runs == [1, 0]
    assert len(project.events("task_start")) == 4
    assert project.facts("lead")[0]["seq"] < project.facts("launch")[0]["seq"]
    states = [event["state"] for event in project.events("delegation")]
    assert sorted(states) == ["completed"] * 4 + ["launched"] * 4
    assert not [*project.home.glob("worktrees/T-*"), *project.home.glob("landing/epoch*")]
    assert not any_marked(project.marker)
    assert_valid_records(project)


def test_setup_and_copied_files_reach_every_tree_and_no_commit(project):
    project.commit({".gitignore": ".env\nbuilt\n"})
    (project.repo / ".env").write_text("private\n")
    script = """
    test -f built && test -f .env && finish
    git add -f .env && git -c user.name=a -c user.email=a@localhost commit -qm oops
    """
    tasks = [task("a", gates=["test -f a.txt -a -f built -a -f .env"])]
    project.write(
        tasks, script, setup="touch built; mkdir -p env; echo x > env/tool", copy=[".env"]
    )
    project.cli("run")
    names = project.git("log", "--name-only", "--format=", "swarm/demo").split()
    assert not {".env", "env/tool"} & set(names) and not project.worktree("a").exists()


def test_a_pause_keeps_the_work_and_charges_nothing(project):
    project.write(
        [task("a")], "[ $A = 1 ] && echo half > half.txt && mark half && cue never; finish"
    )
    run = project.start()
    agent = project.marked("half")
    run.send_signal(signal.SIGINT)

    assert project.exit_code(run) == 130
    assert not alive(agent)
    assert not any_marked(project.marker)
    assert project.facts("paused")[0]["seq"] < project.facts("end")[0]["seq"]
    status = project.status()
    assert (status["state"], status["lanes"], status["lead"]["pid"]) == ("stopped", [], None)
    assert status["tasks"][0]["failures"] == 0
    project.cli("run")
    assert project.landed("half.txt") == "half\n"


def test_a_lane_installs_once_and_setup_gets_a_clean_start_if_it_needs_one(project):
    project.commit({".gitignore": "deps/\n"})
    install = f'echo "$SWARMLEAD_LANE" >> {project.shared}/installs; mkdir deps'
    setup = '[ -z "$SWARMLEAD_LANE" ] || [ $SWARMLEAD_TASK != T-c ] || mkdir node_modules'
    setup = f"{setup}; made=$?; mkdir -p node_modules; exit $made"
    tasks = [task("a"), task("b", ["a"]), task("c", ["b"])]
    project.write(tasks, "test -d deps && finish", install=install, setup=setup)
    project.cli("run")
    assert len(project.facts("launch")) == 3
    in_lanes = (project.shared / "installs").read_text().split()
    assert [address.rpartition(":")[2] for address in in_lanes] == ["lane1", "lane3"]
