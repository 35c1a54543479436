"""A plan from `swarm.toml` to its branch."""

import json
import signal

import pytest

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


def test_a_diamond_of_eight_tasks_runs_to_its_end(project):
    needs = {"a": "", "b": "a", "c": "a", "d": "bc", "e": "", "f": "e", "g": "df", "h": ""}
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
    assert len(project.events("task_start")) == 9
    assert project.facts("lead")[0]["seq"] < project.facts("launch")[0]["seq"]
    states = [event["state"] for event in project.events("delegation")]
    assert sorted(states) == ["completed"] * 9 + ["launched"] * 9
    assert not [*project.home.glob("worktrees/T-*"), *project.home.glob("landing/epoch*")]
    assert not any_marked(project.marker)
    assert_valid_records(project)


def test_a_finished_plan_is_left_alone(project):
    project.write([task("a")])
    project.cli("run")
    events = project.events()
    assert "already done" in project.cli("run").stdout
    project.write([task("a"), task("b")])
    assert "swarmlead apply" in project.cli("run").stderr
    assert project.events() == events


def test_a_lane_gets_its_environment_and_a_whole_brief_without_secrets(project):
    project.env["DEPLOY_TOKEN"] = "hunter2hunter2"
    gate = "test -f a.txt && test \"$(echo 'x  y')\" = 'x  y'"
    tasks = [task("a", brief="Use the token hunter2hunter2.\nSecond line.", gates=[gate])]
    accounts = [account("w1", env={"COLOUR": "red"}), account("w2", env={"SHAPE": "round"})]
    project.write(tasks, 'env > "$S/env"; pwd > "$S/cwd"; finish', accounts=accounts)
    project.cli("run", env={"SHAPE": "inherited"})

    env = dict(line.split("=", 1) for line in project.marked("env").splitlines())
    (launch,) = project.facts("launch")
    assert {name: env[f"SWARMLEAD_{name}"] for name in ("PLAN", "TASK", "ATTEMPT", "LANE")} == {
        "PLAN": str(project.folder),
        "TASK": "T-a",
        "ATTEMPT": "1",
        "LANE": launch["address"],
    }
    assert (env["SWARMLEAD_PROFILE"], env["SWARMLEAD_SLOT"], env["COLOUR"]) == ("w1", "1", "red")
    assert not {"SHAPE", "SWARMLEAD_PACKET"} & env.keys()
    brief = project.brief("a")
    for part in ("Make some files", "Second line.", gate, project.marked("cwd"), "- a.txt"):
        assert part in brief
    assert "swarmlead notify lead" in brief
    assert "hunter2" not in brief


def test_a_failed_gate_returns_with_its_log(project):
    gate = "test -f a.txt || { echo the widget is $((6 * 7)) short; exit 1; }"
    project.write([task("a", gates=[gate])], "[ $A = 1 ] && echo kept > half.txt || finish")
    project.cli("run")
    assert "the widget is 42 short" in project.brief("a", 2)
    assert project.landed("half.txt") == "kept\n"


def test_what_fails_its_gate_never_reaches_the_branch(project):
    script = "echo wrong > $T.txt; swarmlead notify lead done"
    project.write([task("a", gates=["grep right a.txt"])], script, max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    assert project.git("rev-parse", "swarm/demo") == project.git("rev-parse", "main")
    assert project.work("a", "a.txt") == "wrong\n"


def test_gates_do_not_see_what_was_never_committed(project):
    project.commit({".gitignore": "a.txt\n"})
    project.write([task("a")], max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    assert "test -f a.txt" in project.status()["escalations"][0]["needs"]


def test_a_conflict_returns_to_its_lane(project):
    project.commit({"shared.txt": "base\n"})
    script = """
    case $T$A in
    b1) cue moved; echo b > shared.txt ;;
    b2) grep -q '^<<<<<<<' shared.txt || exit 9 ;;
    b3) printf 'a\\nb\\n' > shared.txt ;;
    esac
    finish
    """
    project.write([task("b", touches="*.txt")], script)
    run = project.start()
    project.marked("started-b-1")
    project.commit({"shared.txt": "a\n"})
    project.git("branch", "-f", "swarm/demo", "main")
    project.cue("moved")
    assert project.exit_code(run) == 0
    assert "conflicts with swarm/demo in shared.txt" in project.brief("b", 2)
    assert "conflict markers are left in shared.txt" in project.brief("b", 3)
    assert project.landed("shared.txt") == "a\nb\n"


def test_a_task_out_of_attempts_blocks_only_its_chain(project):
    script = '[ $T = bad ] && ! grep -q "use plan B" "$S/brief-$T-$A" || finish'
    project.write([task("bad"), task("after", ["bad"]), task("free")], script, max_attempts=2)
    result = project.cli("run", "--no-wait", code=3)
    project.cli("run", "--no-wait", code=3)

    status = project.status()
    states = {each["id"]: (each["state"], each["attempts"]) for each in status["tasks"]}
    assert states["T-bad"] == ("blocked", 2)
    assert (states["T-after"], states["T-free"]) == (("pending", 0), ("done", 1))
    assert status["state"] == "parked"
    assert status["tasks"][1]["reason"] == "needs T-bad"
    assert [(each["task"], each["class"]) for each in status["escalations"]] == [("T-bad", "C4")]
    assert len(project.events("intervention")) == 1
    assert "swarmlead retry bad" in result.stdout

    project.cli("answer", "bad", "use plan B")
    project.cli("run")
    assert project.events("intervention")[-1]["resolution"] == "use plan B"
    assert_valid_records(project)


def test_a_parked_run_waits_for_retry(project):
    project.write([task("a")], '[ -e "$S/mended" ] && finish', max_attempts=1)
    run = project.start()
    project.wait_for("parked")
    assert project.status()["state"] == "parked"
    project.cli("run", "--no-wait", code=3)
    assert "did you mean 'a'" in project.cli("retry", "aa", code=2).stderr
    project.cue("mended")
    project.cli("retry", "T-a")
    assert project.exit_code(run) == 0


def test_the_final_task_repairs_what_a_later_task_broke(project):
    script = "case $T in b) rm a.txt; finish ;; final) echo back > a.txt ;; *) finish ;; esac"
    project.write([task("a"), task("b", ["a"], touches="*.txt")], script)
    project.cli("run")
    assert "test -f a.txt" in project.brief("final")
    assert project.landed("a.txt") == "back\n"


def test_overlapping_tasks_share_the_executor_lane(project):
    tasks = [task(name, touches=["log.txt", f"{name}.txt"]) for name in "abc"]
    project.write(tasks, "echo $T >> log.txt; finish")
    project.cli("run")
    assert sorted(project.landed("log.txt").split()) == ["a", "b", "c"]
    assert not project.facts("rejected")
    assert not project.events("delegation")


def test_lanes_keep_within_max_lanes_and_seats(project):
    accounts = [account("w1"), account("w2", lanes=4)]
    project.write([task(n) for n in "abcdef"], "cue go; finish", accounts=accounts, max_lanes=3)
    run = project.start()
    project.wait(lambda: len(project.facts("launch")) == 3)
    assert sorted(lane["profile"] for lane in project.status()["lanes"]) == ["w1", "w2", "w2"]
    assert sorted(launch["slot"] for launch in project.facts("launch")) == [1, 2, 3]
    project.cue("go")
    assert project.exit_code(run) == 0


def test_setup_and_copied_files_reach_every_tree_and_no_commit(project):
    project.commit({".gitignore": ".env\nbuilt\n"})
    (project.repo / ".env").write_text("private\n")
    script = """
    test -f built && test -f .env && finish
    git add -f .env && git -c user.name=a -c user.email=a@localhost commit -qm oops
    """
    tasks = [task("a", gates=["test -f a.txt -a -f built -a -f .env"])]
    project.write(tasks, script, setup="touch built", copy=[".env"])
    project.cli("run")
    assert ".env" not in project.git("log", "--name-only", "--format=", "swarm/demo").split()


def test_an_agent_may_commit_and_leave_its_branch(project):
    script = """
    git switch -qc elsewhere; finish; git add a.txt
    git -c user.name=Agent -c user.email=a@localhost commit -qm "Own commit"
    echo more > half.txt
    """
    project.write([task("a")], script)
    project.cli("run")
    assert project.landed("a.txt") == "a\n" and not project.worktree("a").exists()
    assert project.landed("half.txt") == "more\n"


def test_the_developers_hooks_do_not_run(project):
    for name in ("post-checkout", "pre-merge-commit", "reference-transaction"):
        hook = project.repo / ".git" / "hooks" / name
        hook.write_text("#!/bin/sh\nexit 1\n")
        hook.chmod(0o755)
    project.write([task("a")])
    project.cli("run")
    assert project.landed("a.txt") == "a\n"


def test_landing_waits_while_the_branch_is_checked_out(project):
    project.write([task("a")], "cue go; finish")
    run = project.start()
    project.marked("started-a-1")
    project.git("switch", "-q", "swarm/demo")
    project.cue("go")
    project.wait_for("waiting", task="T-a")
    assert "checked out" in project.status()["tasks"][0]["reason"]
    assert project.git("rev-parse", "HEAD") == project.git("rev-parse", "main")
    project.commit({"mine.txt": "mine\n"})
    project.git("switch", "-q", "main")
    assert project.exit_code(run) == 0
    assert (project.landed("a.txt"), project.landed("mine.txt")) == ("a\n", "mine\n")


def test_a_branch_that_moves_during_the_gates_is_gated_again(project):
    project.write([task("a", gates=[project.held_gate()])])
    run = project.start()
    project.marked("gating")
    project.commit({"mine.txt": "mine\n"})
    project.git("branch", "-f", "swarm/demo", "main")
    project.cue("go")
    assert project.exit_code(run) == 0
    (intent,) = project.facts("intent", task="T-a")
    assert project.landed("mine.txt", intent["commit"]) == "mine\n"
    assert (project.landed("a.txt"), project.landed("mine.txt")) == ("a\n", "mine\n")


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "stop"])
def test_a_pause_keeps_the_work_and_charges_nothing(project, how):
    project.write(
        [task("a")], "[ $A = 1 ] && echo half > half.txt && mark half && cue never; finish"
    )
    run = project.start()
    agent = project.marked("half")
    project.cli("stop") if how == "stop" else run.send_signal(getattr(signal, how))

    assert project.exit_code(run) == 130
    assert not alive(agent)
    assert not any_marked(project.marker)
    assert project.facts("paused")[0]["seq"] < project.facts("end")[0]["seq"]
    status = project.status()
    assert (status["state"], status["lanes"], status["lead"]["pid"]) == ("stopped", [], None)
    assert status["tasks"][0]["failures"] == 0
    project.cli("run")
    assert project.landed("half.txt") == "half\n"


def test_a_detached_run_finishes_by_itself(project):
    project.write([task("a")], "cue go; finish")
    project.cli("run", "--detach")
    assert project.status()["state"] == "running"
    project.cue("go")
    project.wait_for("released", why="done")
    project.wait(lambda: not any_marked(project.marker))


def test_equal_plan_ids_in_two_repositories_share_nothing(new_project):
    one, other = new_project("one"), new_project("other")
    for project in (one, other):
        project.write([task("a")], "cue go; finish")
    runs = [one.start(), other.start()]
    one.marked("started-a-1"), other.marked("started-a-1")
    assert one.folder.name == other.folder.name
    assert one.status()["lead"]["epoch"] == other.status()["lead"]["epoch"] == 1
    one.cli("stop")
    other.cue("go")
    assert [one.exit_code(runs[0]), other.exit_code(runs[1])] == [130, 0]


def test_commands_find_the_plan_from_anywhere(project, tmp_path):
    project.write([task("a")])
    (project.repo / "deep").mkdir()
    project.cli("run", cwd=project.repo / "deep")
    by_flag = project.cli("status", "--json", "--plan", project.folder, cwd=tmp_path)
    env = {"SWARMLEAD_PLAN": str(project.folder)}
    assert by_flag.stdout == project.cli("status", "--json", env=env, cwd=tmp_path).stdout
    assert json.loads(by_flag.stdout)["dir"] == str(project.folder)
    assert "T-a" in project.cli("ledger", "inspect").stdout


def test_a_rolled_journal_still_resumes(project):
    project.write(
        [task("a"), task("b", ["a"])], '[ $T = a -o -e "$S/ok" ] && finish', max_attempts=1
    )
    project.cli("run", "--no-wait", code=3)
    project.cli("ledger", "roll")
    project.cue("ok")
    project.cli("retry", "b")
    project.cli("run")
    assert [each["attempts"] for each in project.status()["tasks"]] == [1, 2, 0]


def test_the_developers_commands_are_refused_in_a_lane(project):
    script = """
    for words in run stop clean "retry a" "cap @w1=1" "lead claim" "lead takeover" \\
        "lead release" "lead handover" "ledger complete --task T-a"; do
        swarmlead $words; echo $? >> "$S/codes"
    done
    swarmlead answer a "approved" && swarmlead ledger inspect && finish
    """
    project.write([task("a")], script)
    project.cli("run")
    assert project.marked("codes").split() == ["3"] * 10
    assert project.facts("answer")[0]["relayed_by"] == project.facts("launch")[0]["address"]
    assert not project.events("intervention")
