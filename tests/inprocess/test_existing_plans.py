"""`plan = "<folder>"`: running a plan that swarmlead did not write."""

import shutil

from ledger import Ledger, set_host_ability
from orchestrator.core import commands
from tests.inprocess.bench import launch
from tests.ledger import plans
from tests.support.existing_plans import adopt, point_at
from tests.support.schemas import shared
from tests.support.swarm import assert_valid_records


def test_the_published_fixture_runs_on(project):
    folder = project.repo / ".dwp/plans/PLAN_v7_fixture_minimal"
    shutil.copytree(shared("samples/dwp/PLAN_v7_fixture_minimal"), folder)
    before = Ledger(folder).events()
    check = "assert {!r} in open('src/product.py').read()\n".format
    project.commit({"scripts/check-schema-contract.py": check("publish-schemas")})
    project.commit({"skills/deepworkplan/shared/contract_v6.py": check("ship-validator")})
    point_at(project, folder, "mkdir -p src; echo $T >> src/product.py", name=None)
    project.commit({"swarm.toml": (project.repo / "swarm.toml").read_text()})
    assert "GO is required" in project.cli("check").stdout
    while project.cli("run", "--no-wait", code=None).returncode == 3:
        project.give(next(t["id"] for t in project.status()["tasks"] if t["state"] == "blocked"))
    assert project.status()["state"] == "done"
    assert "ship-validator" in project.landed("src/product.py", "swarm/v7_fixture_minimal")
    assert project.events()[: len(before)] == before
    assert_valid_records(project)


def test_check_lists_what_will_need_the_developer(project):
    adopt(
        project,
        grants=["gate_command_exec", "git_operations"],
        checkpoints=["before T-b is published"],
        criteria={"AC-a": {"accepted_evidence": ["asserted"]}},
        invariants=[plans.INVARIANT],
    )
    said = project.cli("check").stdout
    for part in ("--grant fs_write_repo_scope", "--grant agent_delegation", "signoff --task T-a"):
        assert part in said
    assert "before T-b starts: consent checkpoint 1" in said
    assert "INV-api" not in said
    assert "limit spend: 10 USD, advisory" in said and "meter_spend" in said
    assert project.folder is None


def test_each_need_waits_with_the_command_that_gives_it(project):
    adopt(
        project,
        grants=["gate_command_exec", "git_operations", "agent_delegation"],
        checkpoints=["before T-b is published"],
        criteria={"AC-a": {"accepted_evidence": ["asserted"]}},
        invariants=[plans.INVARIANT],
    )
    for name, word, launches in (
        ("T-a", "--grant fs_write_repo_scope", 0),
        ("T-a", "INV-api", 1),
        ("T-a", "sign-off", 1),
        ("T-b", "consent", 1),
        ("T-b", "INV", 2),
    ):
        assert word in project.cli("run", code=3).stdout
        assert (len(project.facts("launch")), project.facts("landed", task=name)) == (launches, [])
        project.give(name)
    project.cli("run")
    assert "The public API does not change." in project.brief("b")
    assert len(project.facts("launch")) == 2
    assert_valid_records(project)


def test_without_the_delegation_grant_tasks_run_one_at_a_time(project):
    """tests/core shows what becomes of tasks that may not be delegated."""
    grants = [grant for grant in plans.GRANTS if grant != "agent_delegation"]
    adopt(project, [plans.task("a"), plans.task("b")], grants=grants)
    assert [task.delegable for task in project.open().state().tasks.values()] == [False, False]


def test_a_v6_plan_runs(project):
    ledger = adopt(project, [plans.task("a")], generation=6, grants=plans.GRANTS[:3])
    project.cli("run")
    assert ledger.status("T-a") == "completed"
    assert not project.events("delegation")


def test_the_lead_runs_a_declared_control(project):
    project.commit({"check-a.sh": "test -f a.txt\n", "check-b.sh": "true\n"})
    tasks = [plans.task(name, f"sh check-{name}.sh") for name in "ab"]
    criteria = {name: {"control": plans.REGRESSION} for name in ("AC-a", "AC-b")}
    adopt(project, tasks, criteria=criteria, settings={"max_attempts": 1})
    project.cli("run", "--no-wait", code=3)
    assert [each["state"] for each in project.status()["tasks"]] == ["done", "blocked"]
    assert "must fail before" in project.status()["escalations"][0]["needs"]
    assert "b.txt" not in project.git("ls-tree", "--name-only", "swarm/demo")
    assert_valid_records(project)


def test_an_exhausted_limit_holds_dispatch_until_it_recovers(project):
    limit = {**plans.SPEND, "id": "retries", "unit": "retries"}
    ledger = adopt(project, limits=[limit])
    ledger.exhaust("retries", "enough for today")
    assert "enough for today" in project.cli("run", code=3).stdout
    assert not project.facts("launch")
    project.give("T-a")
    assert project.parts().progress.before_launch("T-a") is None


def test_the_contracts_context_figure_applies(project):
    scheduling = {"handoff": {"fresh_context": "at 30% of the window", "cross_host_resume": "no"}}
    adopt(project, [plans.task("a")], scheduling=scheduling)
    assert project.open().state().rules.context_limit == 30


def test_a_successor_is_told_what_already_failed(project):
    ledger = adopt(project, [plans.task("a")], "exit 1", {"max_attempts": 1})
    ledger.start("T-a")
    assert not ledger.gate("T-a", "AC-a").passed
    project.cli("run", code=3)
    assert "## What already failed\n\n- T-a: `test -f a.txt` exited with 1" in project.brief("a")


def test_a_task_that_another_leads_delegate_holds_is_not_started_twice(project):
    folder = adopt(project, [plans.task("a")]).folder
    other = Ledger(folder, own_transports=plans.OWN_TRANSPORTS)
    other.start("T-a")
    how = {"transport": "headless", "via": "builtin", "prompt_digest": plans.DIGEST}
    other.launch("T-a", delegation_id="theirs", worktree="../elsewhere", **how)
    assert "delegate cancel" in project.cli("check").stdout
    assert "theirs" in project.cli("run", "--no-wait", code=3).stdout
    assert not project.facts("launch")
    project.give("T-a")
    assert project.parts().progress.before_launch("T-a") is None


def test_a_limit_on_dispatches_counts_launches(project):
    limit = {**plans.SPEND, "id": "dispatches", "unit": "dispatches", "limit": 2}
    adopt(project, [plans.task("a")], "exit 1", limits=[limit])
    assert "dispatches is over its ceiling" in project.cli("run", "--no-wait", code=3).stdout
    assert len(project.facts("launch")) == 2


def test_a_task_that_lacks_only_a_confirmation_gets_no_agent(project):
    ledger = adopt(project, [plans.task("a")], invariants=[plans.INVARIANT])
    project.commit({"a.txt": "By hand.\n"})
    ledger.start("T-a")
    assert ledger.gate("T-a", "AC-a").passed
    project.cli("run", "--no-wait", code=3)
    project.give("T-a")
    project.cli("run")
    assert not project.facts("launch")


def test_what_was_spent_before_counts_against_the_limit(project):
    ledger = adopt(project, settings={"prices": {"local": 0}})
    set_host_ability(project.repo, "meter_spend", True)
    ledger.sample("spend", 9, "USD", source="an earlier lead", evidence_path="README.md")
    parts = project.parts()
    (output := parts.local.attempts.keepers.folder(launch()).output).parent.mkdir(parents=True)
    output.touch()
    assert parts.state.rules.metered
    assert parts.lanes.delegations.sample(commands.Sample(launch(), None, 2))
    assert "11 of 10 USD" in parts.progress.before_launch("T-a").reason


def test_what_has_landed_is_gated_again_while_the_branch_is_checked_out(project):
    ledger = adopt(project, [plans.task("a")], invariants=[plans.INVARIANT])
    project.cli("run", "--no-wait", code=3)
    draft = ledger.contract
    draft["tasks"][0]["gate_intent"][0]["check"] = "test -s a.txt"
    ledger.amend(draft, authority="developer", reason="A stricter gate")
    project.give("T-a")
    project.git("switch", "-q", "swarm/demo")
    project.cli("run", "--no-wait")
    assert project.events("gate_run")[-1]["command"] == "test -s a.txt"
    project.cli("audit")
