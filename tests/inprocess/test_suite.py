"""The repository's own tests guard each landing, and nobody pays for what is not theirs."""

import json
import re
import sys
from pathlib import Path

import pytest

from orchestrator.lead.checks.task_commands import Undecidable
from tests.inprocess.calculator import FILES, NOTE, RED, adds, begin, counting, refusal, test_file
from tests.support.swarm import assert_valid_records, task


def test_three_tasks_land_beside_a_red_test_which_is_listed(project):
    project.commit(FILES | RED)
    tasks = [{"id": name} for name in "abc"]
    project.write(tasks, f"case $T in a) {adds('a')};; b) {adds('b')};; c) {adds('c')};; esac")
    said = project.cli("run").stderr
    assert "has no `test`, so it is `make test`, from Makefile" in said and "T.test_red" in said
    assert len(project.facts("launch")) == 3 and "make test" in project.brief("a")
    for name in "abc":
        status = project.task_status(name)
        assert status["proof"] == [f"test_{name}.py::T.test_{name}"]
        assert (status["evidence"], status["red_before"]) == ("proved", ["test_red.py::T.test_red"])
    assert "blocked nothing: `test_red.py::T.test_red`" in project.cli("report").stdout
    assert "is no worse" in project.cli("test", "swarm/demo").stdout
    project.cli("audit")
    assert_valid_records(project)


def test_a_change_that_breaks_the_suite_is_sent_back_with_the_tests_name(project):
    parts = begin(project, RED, {"gates": "python -m unittest test_two"})
    reason = refusal(project, parts, f"echo 'one = 0' > calc.py; {adds('two')}").reason
    assert reason.endswith("`make test` failed: test_one.py::T.test_one")
    project.commit({"calc.py": "one = 0\n"})
    assert "fails: test_one.py::T.test_one" in project.cli("test", code=1).stdout


def test_an_unknown_runner_is_judged_by_its_exit_status_and_reported_as_such(project):
    project.commit({"limit.txt": "1\n"})
    script = "finish; echo $((3 - A)) > limit.txt"
    project.write([task("a", touches="*.txt")], script, test="grep -x 1 limit.txt")
    assert "only its exit status" in project.cli("run").stderr
    assert "`grep -x 1 limit.txt` exited with 1" in project.brief("a", 2)
    assert "only its exit status was judged" in project.cli("report").stdout


def test_a_test_that_fails_once_is_flaky_and_starts_no_agent(project):
    project.commit(FILES | {"test_luck.py": test_file("luck", counting(project, "n == 2"))})
    project.write([{"id": "a"}], adds("a"))
    assert "`make test` is flaky, in test_luck.py::T.test_luck" in project.land().stdout
    status = project.task_status()
    assert (status["attempts"], status["flaky"]) == (1, ["test_luck.py::T.test_luck"])


@pytest.mark.parametrize("name", ["a", "final"])
def test_a_gate_that_fails_once_is_flaky_and_starts_no_agent(project, name):
    once = f"[ $SWARMLEAD_TASK != T-{name} ] || ! mkdir {project.shared}/failed"
    project.write([task("a", gates=f"test -f a.txt && {{ {once}; }}")])
    project.cli("run")
    assert len(project.facts("launch")) == 1 and project.task_status(name)["flaky"]
    assert "is flaky: it failed, and then passed" in project.cli("report").stdout


def test_what_fails_now_and_then_only_with_the_change_is_its_fault_and_luck_is_no_repair(project):
    project.commit(FILES | {"race.py": "", "test_race.py": test_file("race", "import race")})
    racy = counting(project, "n % 2")
    project.write(
        [{"id": "a"}], f'[ $A = 2 ] || {{ {adds("a")}; echo "{racy}" > race.py; }}', max_attempts=2
    )
    project.cli("run", code=3)
    first, second = (each["reason"] for each in project.facts("rejected"))
    assert "in 2 of 3 runs with this change, and in none of 6 without it: test_race" in first
    assert "now and then" in second


def test_four_tasks_whose_suite_needs_one_port_take_four_launches(project):
    # It stands for a port, and is held until a second suite has met it.
    port, met = project.shared / "port", project.shared / "met"
    wait = f'[ -z "$SWARMLEAD_PLAN" ] || until [ -e {met} ]; do sleep .05; done'
    suite = f"mkdir {port} || {{ touch {met}; exit 1; }}; {wait}; rmdir {port}"
    project.write([task(name) for name in "abcd"], test=suite, max_gates=4)
    project.cli("run")
    assert len(project.facts("launch")) == 4 and met.exists()


def test_the_task_that_breaks_an_earlier_gate_is_the_one_sent_back(project):
    tasks = [task("a", gates=["true", "grep -x a a.txt"]), task("b", ["a"], touches="*.txt")]
    project.write(tasks, "finish; [ $T$A = b1 ] && echo b > a.txt || echo a > a.txt")
    project.cli("run")
    assert [each["task"] for each in project.facts("launch")] == ["T-a", "T-b", "T-b"]
    assert "it breaks a gate of T-a, which has landed: `grep -x a a.txt`" in project.brief("b", 2)


def test_beside_a_red_test_a_broken_build_or_a_test_that_is_switched_on_is_sent_back(project):
    recipe = {"Makefile": "test:\n\tpython -m py_compile calc.py\n\tpython -m unittest\n"}
    later = test_file("two", "assert calc.two").replace("class", "@unittest.skip('')\nclass")
    parts = begin(project, RED | recipe | {"test_two.py": later})
    assert "`make test` exited with 2" in refusal(project, parts, "echo '(' >> calc.py").reason
    script = "git checkout calc.py; sed -i /skip/d test_two.py"
    assert "failed: test_two.py::T.test_two" in refusal(project, parts, script).reason


def test_a_setup_that_fails_once_is_run_again(project):
    parts = begin(project, setup=f"! {{ [ -e test_a.py ] && rm {project.shared}/hiccup; }}")
    project.cue("hiccup")
    assert project.check(parts, script=adds("a")).evidence.proof


@pytest.mark.parametrize("resumed", [False, True])
def test_a_suite_that_stops_working_on_the_base_too_goes_to_the_developer(project, resumed):
    parts = begin(project, test=f"test ! -e {project.shared}/outage")
    if resumed:
        parts.local.slots.results.forget()
    project.cue("outage")
    with pytest.raises(Undecidable, match="fails without this task too"):
        project.check(parts, script=NOTE)


@pytest.mark.parametrize(
    ("body", "settings", "cause"),
    [
        ("open('.env')", {}, 'copy = [".env"]'),
        ("os.environ['DATABASE_URL']", {}, 'copy = [".env"]'),
        ("pass", {"test": ". ./.env"}, 'copy = [".env"]'),
        ("pass", {"test": "no-such-runner"}, "there is no program no-such-runner"),
        ("pass\nimport not_installed", {}, "it needs not_installed"),
        ("pass\n1 / 0", {}, "none of its tests can be loaded"),
    ],
)
def test_a_suite_that_cannot_run_stops_the_run_before_any_agent(project, body, settings, cause):
    project.commit(FILES | {"test_one.py": test_file("one", body), ".gitignore": ".env\n"})
    (project.repo / ".env").write_text("DATABASE_URL=here\n" * ("copy" in cause))
    project.write([{"id": "a"}], **settings)
    assert cause in project.cli("run", code=2).stderr and project.folder is None
    assert "problem" in project.cli("check", "--try", code=1).stdout


PLUGIN = {
    "old-1.dist-info/METADATA": "Name: old\nVersion: 1\n",
    "old-1.dist-info/entry_points.txt": "[pytest11]\nold = old\n",
}
RUNNERS = Path(__file__).parents[2] / ".runners/node_modules/.bin"


@pytest.mark.parametrize(
    ("runner", "files"),
    [
        ("pytest", PLUGIN | {"old.py": "def pytest_collect_file(gone): pass\n"}),
        ("pytest", PLUGIN | {"old.py": "from pytest import gone\n"}),
        ("pytest", {"pytest.ini": "[pytest]\naddopts = --of-a-plugin\n"}),
        ("pytest", {"pytest.ini": "[pytest]\nrequired_plugins = absent\n"}),
        ("pytest", {"pytest.ini": "[pytest]\nminversion = 999\n"}),
        ("jest", {"package.json": '{"jest": {"testEnvironment": "absent"}}'}),
        ("vitest", {"vitest.config.mjs": "throw new Error()"}),
        ("mocha", {".mocharc.json": "{"}),
    ],
)
def test_a_runner_that_fails_to_start_stops_the_run_before_any_agent(project, runner, files):
    project.commit(FILES | files)
    python = f"env -u PYTEST_DISABLE_PLUGIN_AUTOLOAD {sys.executable} -m pytest"
    project.write([{"id": "a"}], test=python if runner == "pytest" else str(RUNNERS / runner))
    assert "its runner fails to start" in project.cli("run", code=2).stderr


def test_a_red_test_that_only_speaks_of_something_missing_does_not_stop_the_run(project):
    (project.repo / "config.json").write_text("{}")
    files = {"test_red.py": test_file("red", "(lambda config: 1)()"), ".gitignore": "config.json"}
    assert begin(project, files).state.tasks["T-a"].phase == "pending"


def test_tests_that_wait_for_their_code_do_not_stop_the_run(project):
    files = {"test_one.py": "import words\n" + FILES["test_one.py"]}
    parts = begin(project, files, {"brief": "Write words.py."})
    assert project.check(parts, script="touch words.py").evidence.proof


def test_tasks_may_each_mend_a_part_of_a_suite_in_which_nothing_passes(project):
    project.commit({f"test_{name}.py": test_file(name, f"import {name}") for name in "abc"})
    project.commit({"calc.py": "", ".gitignore": "__pycache__"})
    project.write([{"id": name, "touches": f"{name}.py"} for name in "ab"])
    parts = project.parts()
    for name in "ab":
        assert project.check(parts, name, f"touch {name}.py").evidence.proof


def test_a_gate_may_be_longer_than_dwp_allows(project):
    gate = f": {'word ' * 200}; test -f a.txt"
    project.write([task("a", gates=gate, must_fail_first=True)])
    project.cli("run")
    assert gate in project.brief("a") and project.task_status()["evidence"] == "proved"
    project.git("merge", "swarm/demo")
    project.cli("ledger", "gate", "--task", "T-a", "--criterion", "AC-a-1", "--no-reuse")
    assert_valid_records(project)


def test_each_step_of_the_trial_is_announced_beside_the_json(project):
    project.write([task("a")], install=": i", setup=": s", test="false", teardown=": t")
    project.commit({"package.json": "{}"})
    done = project.cli("run", "--json", code=None)
    steps = re.findall(r"(?m)^swarmlead: running (.*) on \w+: (.*)", done.stderr)
    assert steps == [
        ("install", ": i"),
        ("setup", ": s"),
        ("the tests", "false"),
        ("teardown", ": t"),
    ]
    assert "run once more" in done.stderr and "\x1b" not in done.stderr
    assert all("event" in json.loads(line) for line in done.stdout.splitlines())
