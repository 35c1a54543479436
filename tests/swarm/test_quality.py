"""What it takes for a task to close, beyond a gate that exits with 0."""

import os
import signal

import pytest

from tests.support.swarm import assert_valid_records, task

CODE = {
    "calc.py": "def double(n):\n    return n\n",
    "test_calc.py": (
        "import unittest\nfrom calc import double\n\n\nclass Test(unittest.TestCase):\n"
        "    def test_double(self):\n        self.assertEqual(double(2), 4)\n"
    ),
}
TEST = "python -m unittest test_calc"
FIX = "sed -i.bak 's/return n/return 2 * n/' calc.py && rm calc.py.bak"
WEAKEN = "sed -i.bak 's/, 4)/, 2)/' test_calc.py && rm test_calc.py.bak"


def stays_open(project, name="a"):
    """Run until the task is blocked, and give the reason in `status`."""
    project.cli("run", "--no-wait", code=3)
    status = project.task_status(name)
    assert status["state"] == "blocked"
    assert status["last_failure"] in status["reason"]
    assert status["last_failure"] in project.cli("status").stdout
    assert project.git("rev-parse", "swarm/demo") == project.git("rev-parse", "main")
    assert all(run["exit_code"] for run in project.events("gate_run"))
    return status["reason"]


def test_an_agent_that_edits_the_tests_to_pass_closes_nothing(project):
    project.commit(CODE)
    project.write([task("a", touches=["calc.py"], gates=[TEST])], WEAKEN, max_attempts=1)
    assert "it changed test_calc.py, outside its `touches`" in stays_open(project)
    assert ", 2)" in project.work("a", "test_calc.py")


@pytest.mark.parametrize(
    ("entry", "problem"), [("!src/tests", "would exclude nothing"), ("*.{c,h}", "not expanded")]
)
def test_touches_that_would_not_mean_what_they_say_are_refused(project, entry, problem):
    project.write([task("a", touches=["src", entry])])
    assert problem in project.cli("run", code=2).stderr


def test_a_stray_change_returns_to_the_lane_and_caches_are_none(project):
    project.commit(CODE)
    script = f"[ $A = 1 ] && {FIX} && {TEST} && echo x > scratch.txt || rm scratch.txt"
    project.write([task("a", touches=["calc.py"], gates=[TEST])], script)
    project.cli("run")
    assert "it changed scratch.txt, outside" in project.brief("a", 2)
    assert project.git("diff", "--name-only", "main", "swarm/demo").split() == ["calc.py"]
    assert not project.worktree("a").exists()


def test_a_weakened_test_within_touches_fails_its_control(project):
    project.commit(CODE)
    fields = {"touches": ["*.py"], "gates": [TEST], "must_fail_first": True}
    project.write([task("a", **fields)], WEAKEN, max_attempts=1)
    assert "must fail before this task and pass after it" in stays_open(project)


def test_must_fail_first_closes_on_a_discriminating_pair(project):
    project.commit(CODE)
    fields = {"touches": ["calc.py"], "gates": [TEST, "test -f calc.py"], "must_fail_first": TEST}
    project.write([task("a", **fields)], FIX)
    project.cli("run")
    assert [pair["verdict"] for pair in project.events("control_pair")] == ["discriminating"]
    assert project.task_status()["passed_before"] == ["test -f calc.py"]
    assert_valid_records(project)


def test_the_final_repair_cannot_weaken_a_gate_either(project):
    project.commit(CODE)
    script = f"case $T in a) {FIX} ;; b) git checkout main calc.py; finish ;; *) {WEAKEN} ;; esac"
    a = task("a", touches=["calc.py"], gates=[TEST])
    project.write([a, task("b", ["a"], touches=["calc.py", "b.txt"])], script, max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    assert "test_calc.py, outside" in project.task_status("final")["reason"]


@pytest.mark.parametrize(
    ("gate", "script", "reason"),
    [
        ("test -f README.md", "true", "it changed nothing, so its gates prove nothing"),
        ("test -f a.txt", "true", "it changed nothing, and the gate `test -f a.txt` exited"),
        ("python -m unittest discover || true", "finish", "it ran no test (Ran 0 tests"),
        ("python -m pytest -q | cat", "finish", "it ran no test (no tests ran"),
        ("no-such-linter . | cat", "finish", "the program no-such-linter is missing"),
        ("! grep -r TODO src/", "finish", "no file matched src/"),
    ],
)
def test_done_with_nothing_checked(project, gate, script, reason):
    project.write([task("a", gates=[gate])], script, max_attempts=1)
    assert reason in stays_open(project)


def test_a_task_may_be_allowed_to_change_nothing(project):
    project.write([task("a", gates=["test -f README.md"], may_change_nothing=True)], "true")
    assert "passed before the task too" in project.cli("run").stdout


def test_gates_that_passed_before_are_reported_and_never_count(project):
    tasks = [task("a", gates=["test -f README.md", "grep -x a a.txt"])]
    project.write(tasks, "[ $A = 1 ] && echo draft > a.txt || finish")
    project.cli("run")
    assert project.task_status()["passed_before"] == ["test -f README.md"]
    assert "passed before the task too: test -f README.md" in project.cli("status").stdout
    assert "do not show that it is done:\n\n```\ntest -f README.md\n" in project.brief("a", 2)
    (baseline,) = project.facts("baseline")
    assert baseline["commit"] == project.git("rev-parse", "main").strip()
    runs = [run for run in project.events("gate_run") if run["task"] == "T-a"]
    assert [run["exit_code"] for run in runs] == [1, 0, 0]


def test_a_brief_carries_the_edge_cases_the_numbers_and_the_method(project):
    size = {"name": "Size", "command": "wc -c < README.md", "tolerance": "5%"}
    project.write([task("a", edge_cases=["An empty list", "29 February"], compare=size)])
    project.cli("run")
    for part in ("- An empty list\n- 29 February", "may rise by 5% at most", "premise", "design"):
        assert part in project.brief("a")


@pytest.mark.parametrize(
    ("rule", "too_far", "near"),
    [({"tolerance": "10%"}, 111, 110), ({"better": "higher", "tolerance": 0.1}, 99.8, 99.9)],
)
def test_a_number_is_compared_with_the_tree_before(project, rule, too_far, near):
    project.commit({"a.txt": "100\n"})
    compare = [{"name": "size", "command": "echo measuring 2 things; cat a.txt", **rule}]
    script = f"[ $A = 1 ] && echo {too_far} > a.txt || echo {near} > a.txt"
    project.write([task("a", compare=compare)], script)
    project.cli("run")
    assert f"size went from 100 to {too_far}" in project.brief("a", 2)
    assert [(each["before"], each["after"]) for each in project.facts("measured")] == [
        (100, too_far),
        (100, near),
    ]


def test_a_number_is_that_of_what_lands_and_not_of_what_a_gate_rewrote(project):
    project.commit({"a.txt": "x\n"})
    fields = {
        "gates": ["grep -q big a.txt && echo x > a.txt"],
        "compare": {"command": "wc -c < a.txt"},
    }
    project.write([task("a", **fields)], "echo big > a.txt", max_attempts=1)
    assert "Warning" not in project.cli("run", "--no-wait", code=3).stderr
    assert "went from 2 to 4" in project.task_status()["reason"]


def test_a_number_that_the_base_lacks_goes_to_the_developer_at_once(project):
    project.write([task("a", compare={"command": "wc -c < a.txt"})])
    project.cli("run", "--no-wait", code=3)
    status = project.task_status()
    assert "cannot be measured before the task" in status["reason"]
    assert (status["attempts"], status["failures"]) == (1, 0)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("no-such-linter . | wc -l", "the program no-such-linter is missing"),
        ("cat half.txt | wc -c", "no file matched half.txt"),
    ],
)
def test_a_count_of_what_is_not_there_is_no_number(project, command, reason):
    project.commit({"half.txt": "a bundle\n"})
    project.write([task("a", compare={"command": command})], "finish; rm half.txt", max_attempts=1)
    project.cli("run", "--no-wait", code=3)
    assert f"measured nothing: {reason}" in project.task_status()["reason"]


def test_a_number_may_be_coloured_and_lack_its_leading_zero(project):
    project.write([task("a", compare={"command": r"printf '\033[32m.25\033[0m\n'"})])
    project.cli("run")
    assert project.facts("measured")[0]["after"] == 0.25


def test_what_setup_leaves_is_no_change_of_the_task(project):
    project.write([task("a")], setup="mkdir -p env && echo x > env/tool")
    project.cli("run")
    assert "env/tool" not in project.git("log", "--name-only", "--format=", "swarm/demo")
    assert not project.worktree("a").exists()


def test_tasks_with_a_lock_stay_apart_until_they_have_landed(project):
    db = project.shared / "db"
    use = f"mkdir {db} && rmdir {db}"
    script = f"[ $T = free ] || mkdir {db} || exit 9; cue go; finish; [ $T = free ] || rmdir {db}"
    tasks = [task(n, locks="db", gates=[f"{use} && test -f {n}.txt"]) for n in "ab"]
    project.write([*tasks, task("free")], script)
    run = project.start()
    project.marked("started-a-1"), project.marked("started-free-1")
    assert project.task_status("b")["reason"] == "waits for the lock db, which T-a has"
    project.cue("go")
    assert project.exit_code(run) == 0
    assert project.facts("landed", task="T-a")[0]["seq"] < project.facts("launch")[-1]["seq"]
    assert not project.facts("rejected")


def paired(project):
    log = project.shared / "pairs"
    words = '"$SWARMLEAD_SLOT $PWD"'
    return log, {"setup": f"echo up {words} >> {log}", "teardown": f"echo down {words} >> {log}"}


def assert_each_setup_was_undone(log):
    lines = [line.split(" ", 1) for line in log.read_text().splitlines()]
    assert [word for word, _ in lines] == ["up", "down"] * (len(lines) // 2)
    assert [place for _, place in lines[::2]] == [place for _, place in lines[1::2]]
    return len(lines) // 2


def test_teardown_undoes_each_setup(project):
    log, commands = paired(project)
    project.write([task("a", must_fail_first=True)], **commands)
    project.cli("run")
    # The trial, the lane, the tree before it, its gates, two legs of its control, the final task.
    assert assert_each_setup_was_undone(log) == 7


def test_teardown_follows_a_killed_keeper_and_a_killed_lead(project):
    log, commands = paired(project)
    gate = project.held_gate()
    script = "[ $A = 1 ] && mark keeper $PPID && cue never; finish"
    project.write([task("a", gates=[gate])], script, **commands)
    run = project.start()
    os.kill(int(project.marked("keeper")), signal.SIGKILL)
    project.marked("gating")
    run.kill()
    project.wait_for("lead", epoch=2)
    project.cue("go")
    project.wait_for("released", why="done")
    assert assert_each_setup_was_undone(log) >= 6


def test_a_failed_teardown_is_a_warning(project):
    project.write([task("a")], teardown="exit 7")
    assert "warning: teardown exited with 7; see gates/T-a/" in project.cli("run").stdout


def test_base_picks_the_starting_point(project):
    project.git("switch", "-qc", "release")
    project.commit({"only-there.txt": "x\n"})
    project.git("switch", "-q", "main")
    project.write([task("a")], base="relase")
    assert "git knows no 'relase'" in project.cli("run", code=2).stderr
    assert project.folder is None
    project.write([task("a")], "test -f only-there.txt && finish", base="release")
    project.cli("run")
    assert project.landed("only-there.txt") == "x\n"
