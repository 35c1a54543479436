from contextlib import contextmanager

import pytest

from ledger import LedgerError, Refused
from tests.ledger.plans import REGRESSION, task

CHECK = "tests/check.sh"


@pytest.fixture
def plan(make_plan):
    tasks = task("a", f"sh {CHECK}"), task("b")
    return make_plan(*tasks, criteria={"AC-a": {"control": REGRESSION}}, git=True)


def work(plan, check="test -f a.txt"):
    assert plan.cli("start", "--task", "T-a").code == 0
    plan.write({"a.txt": "fixed", CHECK: check})


def control(plan, *artifacts, **options):
    run = plan.ledger.run_control("T-a", "AC-a", artifacts, cwd=plan.repo, **options)
    return plan.ledger.record_control(run)


def test_a_start_that_rules_out_the_control_says_so(plan):
    plan.write({"stray.txt": ""})
    assert plan.cli("start", "--task", "T-b").err == ""
    assert "AC-a can get no control" in plan.cli("start", "--task", "T-a").err
    (plan.repo / "stray.txt").unlink()
    assert plan.cli("start", "--task", "T-a", "--restart").err == ""


def test_a_controlled_criterion_needs_its_gate_and_a_discriminating_pair(plan):
    work(plan)
    plan.ledger.gate("T-a", "AC-a")
    assert plan.ledger.obstacles("T-a") == ["AC-a has no discriminating control pair"]
    status = plan.git("status", "--porcelain")
    pair = control(plan)
    assert (pair["old_leg"]["outcome"], pair["new_leg"]["outcome"]) == ("FAIL", "PASS")
    assert (pair["verdict"], pair["check_artifacts"]) == ("discriminating", [CHECK])
    assert plan.ledger.status("T-a") == "completed"
    assert plan.git("status", "--porcelain") == status
    assert len(plan.git("worktree", "list").splitlines()) == 1


@pytest.mark.parametrize("check", ["true", "false", "test ! -f a.txt"])
def test_any_other_pair_does_not_discriminate(plan, check):
    work(plan, check)
    assert control(plan, CHECK)["verdict"] == "non_discriminating"
    manifest = plan.ledger.context("T-a")
    assert manifest["next_action"]["step"] == "control"
    assert [entry["kind"] for entry in manifest["dead_ends"]] == ["non_discriminating_control"]


def test_a_dirty_start_makes_the_control_unavailable(plan):
    plan.write({"stray.txt": ""})
    work(plan)
    pair = control(plan)
    assert (pair["verdict"], pair["old_leg"]) == ("control_unavailable", {"available": False})
    assert plan.ledger.context("T-a")["next_action"]["step"] == "authority"


def test_an_old_leg_that_cannot_run_is_no_failure(plan):
    work(plan, "test -f a.txt || a-program-that-is-not-installed")
    assert control(plan)["verdict"] == "control_unavailable"


def test_each_leg_can_be_set_up_and_torn_down(plan):
    work(plan)
    left = []

    @contextmanager
    def around(tree):
        (tree / "a.txt").touch()
        yield
        left.append(tree)

    assert control(plan, around=around)["old_leg"]["outcome"] == "PASS"
    assert [tree == plan.repo for tree in left] == [False, True]


def test_a_control_is_recorded_once(plan):
    work(plan)
    run = plan.ledger.run_control("T-a", "AC-a", cwd=plan.repo)
    assert plan.ledger.record_control(run) == plan.open().record_control(run)
    assert plan.types().count("control_pair") == 1


def test_an_asserted_pair_closes_nothing(plan):
    work(plan)
    plan.ledger.gate("T-a", "AC-a")
    claim = {
        "criterion": "AC-a",
        "check_artifacts": [CHECK],
        "starting_fingerprint": {"revision": "abc", "dirty": ""},
        "old_leg": {"available": True, "outcome": "FAIL"},
        "new_leg": {"outcome": "PASS", "log": "README.md"},
        "verdict": "discriminating",
    }
    plan.ledger.append("control_pair", claim)
    assert plan.ledger.status("T-a") == "in_progress"


def test_a_control_needs_a_declaration_and_artifacts_inside_the_tree(plan):
    work(plan)
    with pytest.raises(LedgerError, match="not a file inside"):
        control(plan, f"../{plan.human_note().name}")
    plan.ledger.start("T-b")
    with pytest.raises(Refused, match="declares no regression"):
        plan.ledger.run_control("T-b", "AC-b", cwd=plan.repo)


def test_the_printed_command_runs_a_control_on_another_branch(plan):
    work(plan)
    plan.git("switch", "-qc", "work")
    plan.commit({"a.txt": "fixed", CHECK: "test -f a.txt"})
    plan.git("switch", "-q", "main")
    (need,) = plan.ledger.needs("T-a", revision="work")
    plan.give(need)
    assert plan.last()["verdict"] == "discriminating"
    assert plan.ledger.needs("T-a") == []


def test_only_a_person_waives_a_control(plan):
    plan.commit({CHECK: "true\n"})
    plan.amend(lambda draft: draft["acceptance"]["criteria"][0].update(statement="Changed."))
    plan.finish("a")
    waiver = {"trigger": "AC-a", "editor": "Ada", "authority": "developer"}
    with pytest.raises(Refused, match="needs a human actor"):
        plan.ledger.append("reconciliation", waiver, actor_kind="agent")
    plan.ledger.append("reconciliation", waiver | {"trigger": "a view was edited"})
    assert plan.ledger.status("T-a") == "in_progress"
    plan.ledger.append("reconciliation", waiver, actor_kind="human")
    assert plan.ledger.status("T-a") == "completed"


@pytest.mark.parametrize(
    "check", ["grep -qE 'fixed|mended' a.txt", "test -s a.txt && [ -f a.txt ]"]
)
def test_a_check_that_inspects_the_work_does_not_carry_it_back(make_plan, check):
    plan = make_plan(task("a", check), criteria={"AC-a": {"control": REGRESSION}}, git=True)
    work(plan)
    pair = control(plan)
    assert (pair["verdict"], pair["check_artifacts"]) == ("discriminating", ["contract.json"])


@pytest.mark.parametrize("check", ["sh verify.sh", "test -d . && sh ./verify.sh"])
def test_a_new_script_is_carried_back_beside_the_changed_tests(make_plan, check):
    plan = make_plan(task("a", check), criteria={"AC-a": {"control": REGRESSION}}, git=True)
    work(plan)
    plan.write({"verify.sh": "true"})
    pair = control(plan)
    assert (pair["verdict"], pair["check_artifacts"]) == (
        "non_discriminating",
        [CHECK, "verify.sh"],
    )


def test_an_unchanged_failing_test_is_a_control(make_plan):
    plan = make_plan(
        task("a", "sh -c 'sh tests/*'"), criteria={"AC-a": {"control": REGRESSION}}, git=True
    )
    plan.commit({CHECK: "test -f a.txt"})
    work(plan)
    assert control(plan)["verdict"] == "discriminating"


def test_new_work_that_a_check_only_names_is_not_carried_back(make_plan):
    check = f"sh {CHECK} a.txt"
    plan = make_plan(task("a", check), criteria={"AC-a": {"control": REGRESSION}}, git=True)
    work(plan)
    assert control(plan)["check_artifacts"] == [CHECK]
