"""What it takes for a task to close, beyond a gate that exits with 0."""

from contextlib import ExitStack

import anyio
import pytest

from orchestrator.core import commands, events
from orchestrator.lead.checks.gates import in_turn
from orchestrator.lead.checks.job import Job
from orchestrator.lead.checks.task_commands import Rejection, measure
from orchestrator.settings.model import Comparison
from orchestrator.system.output import LOG_LIMIT
from tests.support.swarm import assert_valid_records, task

CODE = {"calc.txt": "2\n", "test.sh": "grep -x 4 calc.txt\n"}
TEST, FIX, WEAKEN = "sh test.sh", "echo 4 > calc.txt", "echo true > test.sh"


def refusal(project, parts, script, name="a"):
    with pytest.raises(Rejection) as caught:
        project.check(parts, name, script)
    return caught.value.reason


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


def test_an_agent_that_edits_the_tests_to_pass_closes_nothing_and_caches_are_no_change(project):
    project.commit(CODE)
    project.write([task("a", touches=["calc.txt"], gates=[TEST])])
    parts = project.parts()
    assert "it changed test.sh, outside its `touches`" in refusal(project, parts, WEAKEN)
    assert project.work("a", "test.sh") == "true\n"
    cache = "mkdir __pycache__; touch __pycache__/calc.pyc"
    intent = project.check(parts, script=f"git checkout -q test.sh; {FIX}; {cache}")
    assert project.git("diff", "--name-only", "main", intent.commit).split() == ["calc.txt"]


def test_a_weakened_test_within_touches_fails_its_control(project):
    project.commit(CODE)
    project.write([task("a", touches=["*.sh"], gates=[TEST], must_fail_first=True)])
    assert "must fail before this task and pass after" in refusal(project, project.parts(), WEAKEN)


def test_must_fail_first_closes_on_a_discriminating_pair_and_each_setup_is_undone(project):
    project.commit(CODE)
    fields = {"touches": ["calc.txt"], "gates": [TEST, "ls calc.txt"], "must_fail_first": TEST}
    place = f'"$SWARMLEAD_SLOT $PWD" >> {project.shared}/pairs'
    pair = {"setup": f"echo up {place}", "teardown": f"echo down {place}; exit 7"}
    project.write([task("a", **fields)], FIX, sandbox={"allow": [f"{project.shared}/"]}, **pair)
    assert "warning: teardown exited with 7; see gates/T-a/" in project.land().stdout
    assert [each["verdict"] for each in project.events("control_pair")] == ["discriminating"]
    assert project.task_status()["passed_before"] == ["ls calc.txt"]
    assert_valid_records(project)
    # These are the trial, the lane, the tree before it, its gates, and two legs of its control.
    lines = project.marked("pairs").splitlines()
    assert [line.replace("up", "down", 1) for line in lines[::2]] == lines[1::2]
    assert [line.split()[0] for line in lines] == ["up", "down"] * 6


def test_the_final_task_repairs_what_was_broken_and_cannot_weaken_a_gate_either(project):
    project.commit(CODE)
    repair = f"git checkout -q main test.sh 2>/dev/null || echo '{CODE['test.sh'][:-1]}' > test.sh"
    script = (
        f"case $T$A in b1) rm calc.txt; finish ;; final1) {WEAKEN} ;; final2) {repair}; {FIX} ;;"
    )
    tasks = [
        # Because of the lock, the landing of b leaves this gate to the end.
        task("a", touches=["calc.txt"], gates=[TEST], locks="db"),
        task("b", ["a"], touches=["calc.txt", "b.txt"]),
    ]
    project.write(tasks, f"{script} *) {FIX} ;; esac")
    project.cli("run")
    assert TEST in project.brief("final") and "test.sh, outside" in project.brief("final", 2)
    assert project.landed("calc.txt") == "4\n"


def test_done_with_nothing_checked(project):
    project.write([task("a", gates=["no-such-linter . | cat"])], max_attempts=1)
    assert "the program no-such-linter is missing" in stays_open(project)


def test_what_real_tools_print_when_they_check_nothing_is_recognised(project):
    reasons = {
        "python -m unittest discover || true": "it ran no test (Ran 0 tests",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q | cat": "no test (no tests ran",
        "! grep -r TODO src/": "no file matched src/",
    }
    project.write([task("a", gates=list(reasons))])
    parts = project.parts()
    parts.progress.start("T-a")
    with parts.local.slots.taken("T-a", "CHECK") as slot, Job(slot) as job:
        runs = in_turn(job.at(parts.local.workspaces.head()), job.plan.contract.gates("T-a"))
        for (result, _), reason in zip(runs, reasons.values(), strict=True):
            assert reason in result.vacuous


def test_a_task_that_changes_nothing_is_sent_back_unless_that_is_allowed(project):
    project.commit({".gitignore": "b.txt\n"})
    passing = {"gates": ["test -f README.md"]}
    project.write([task("a", **passing), task("b"), task("c", **passing, may_change_nothing=True)])
    parts = project.parts()
    assert "it changed nothing, so its gates prove nothing" in refusal(project, parts, "true")
    # A gate does not see what was never committed.
    reason = refusal(project, parts, "touch b.txt", "b")
    assert "it changed nothing, and the gate `test -f b.txt` exited" in reason
    assert project.check(parts, "c", "true").gates


def test_a_task_that_is_sent_back_is_told_why_and_what_proves_nothing(project):
    gate = "grep -x a a.txt || { echo the widget is $((6 * 7)) short; exit 1; }"
    project.write(
        [task("a", gates=["test -f README.md", gate])],
        "[ $A = 1 ] && echo kept > half.txt || finish",
    )
    base = project.git("rev-parse", "main")
    project.meanwhile = lambda _: heads.append(project.git("rev-parse", "swarm/demo"))
    heads = []
    said = project.land().stdout
    assert (heads, project.landed("half.txt")) == ([base, base], "kept\n")
    assert "the widget is 42 short" in project.brief("a", 2)
    assert "do not show that it is done:\n\n```\ntest -f README.md\n" in project.brief("a", 2)
    assert "passed before the task too" in said and "T-a: REVIEW: missing" in said
    status, shown = project.task_status(), project.cli("status").stdout
    assert (status["passed_before"], status["review"]) == (["test -f README.md"], "missing")
    assert "passed before the task too: test -f README.md" in shown and "REVIEW: missing" in shown
    assert [each.get("statement") for each in project.events()].count("REVIEW: missing: T-a") == 1
    assert [each["commit"] for each in project.facts("baseline")] == [base.strip()]
    assert [run["exit_code"] for run in project.events("gate_run")] == [1, 0, 0]


def test_a_number_is_that_of_what_lands_and_is_compared_with_the_tree_before(project):
    project.commit({"a.txt": "100\n"})
    size = {"name": "size", "command": "echo measuring 2 things; cat a.txt", "tolerance": "10%"}
    fields = {"compare": size, "edge_cases": ["An empty list", "29 February"]}
    script = "[ $A = 1 ] && echo 111 > a.txt || echo 110 > a.txt"
    project.write([task("a", gates=["echo 100 > a.txt"], **fields)], script, exempt="a.txt")
    assert "Warning" not in project.land().stderr
    for part in ("- An empty list\n- 29 February", "may rise by 10% at most", "premise", "design"):
        assert part in project.brief("a")
    assert "size went from 100 to 111" in project.brief("a", 2)
    measured = [(each["before"], each["after"]) for each in project.facts("measured")]
    assert measured == [(100, 111), (100, 110)]


def test_a_number_may_have_to_stay_high_and_must_still_be_there(project):
    project.commit({"a.txt": "100\n"})
    compare = {"command": "cat a.txt", "better": "higher", "tolerance": 0.1}
    project.write([task("a", gates=["true"], compare=compare)])
    parts = project.parts()
    assert "went from 100 to 99.8" in refusal(project, parts, "echo 99.8 > a.txt")
    assert "cannot be measured: `cat a.txt` exited" in refusal(project, parts, "rm a.txt")


def test_a_number_that_the_base_lacks_goes_to_the_developer_at_once(project):
    project.write([task("a", compare={"command": "wc -c < a.txt"})])
    project.cli("run", "--no-wait", code=3)
    status = project.task_status()
    assert "cannot be measured before the task" in status["reason"]
    assert (status["attempts"], status["failures"]) == (1, 0)


def test_a_number_may_be_coloured_but_a_count_of_what_is_not_there_is_none(project):
    project.write([task("a")])
    commands = project.parts().local.slots.commands("T-a", project.repo, 0)
    assert measure(commands, Comparison(command=r"printf '\033[32m.25\033[0m\n'")).value == 0.25
    for command, reason in (
        ("no-such-linter . | wc -l", "the program no-such-linter is missing"),
        ("cat half.txt | wc -c", "no file matched half.txt"),
    ):
        problem = measure(commands, Comparison(command=command)).problem
        assert f"measured nothing: {reason}" in problem


def test_the_log_of_setup_is_bounded(project):
    project.write([task("a")])
    commands = project.parts().local.slots.commands("T-a", project.repo, 0)
    with ExitStack() as servers:
        commands.set_up("setup", f"head -c {3 * LOG_LIMIT} /dev/zero; echo ready", 0, servers)
    (latest,) = project.folder.glob("gates/T-a/setup-*.log")
    assert latest.stat().st_size <= LOG_LIMIT and latest.read_bytes().endswith(b"ready\n")


def test_trouble_in_a_check_is_no_setback_before_the_task_is_at_the_front(project):
    project.write([task("a", gates=["rm -r $PWD", "true"])])
    parts = project.parts()
    parts.landing.begin(land := commands.Land("T-a", parts.state.tasks["T-a"]))
    anyio.run(parts.landing.prepare, land)
    head = parts.local.workspaces.head()
    assert anyio.run(parts.landing.check, "T-a", head) == events.Checked("T-a", head, None)


def check_final(project):
    """The other tasks are completed by hand, where their gates pass at once."""
    parts = project.parts()
    plan = parts.local.plan
    for name in ("T-a", "T-b"):
        plan.ledger.start(name)
        assert all(plan.ledger.gate(name, each).passed for each, _ in plan.contract.gates(name))
    return project.check(parts, "final")


def in_final(command):
    return f'[ "$SWARMLEAD_TASK" != T-final ] || {{ {command}; }}'


def test_the_final_gates_run_side_by_side_and_each_tasks_own_in_order(project):
    def gates(me, other):
        meet = f"cd {project.shared}; touch {me}; until [ -e {other} ]; do sleep .1; done"
        return [in_final(f"touch built-{me}; {meet}"), in_final(f"test -f built-{me}")]

    project.commit({".gitignore": "built-*\n"})
    project.write([task("a", gates=gates("a", "b")), task("b", gates=gates("b", "a"))])
    assert len(check_final(project).gates) == 4
    assert len(list(project.folder.glob("gates/T-final/*.log"))) == 4


def test_final_gates_that_disturb_each_other_run_again_in_turn(project):
    failed = f"grep -qs 'exit code [1]' {project.repo}/.dwp/plans/*/gates/T-final/*.log"
    gate = f"[ $SWARMLEAD_SLOT = 0 ] && until {failed}; do sleep .1; done"
    project.write([task(name, gates=[in_final(f": {name}; {gate}")]) for name in "ab"])
    assert len(check_final(project).gates) == 2
    assert not any(each["exit_code"] for each in project.events("gate_run"))
