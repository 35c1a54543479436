"""`plan = "<folder>"`: running a plan that swarmlead did not write."""

import os
import shlex
import shutil
import subprocess
import textwrap

from ledger import Ledger, allocate_plan, materialize, set_host_ability
from tests.ledger import plans
from tests.support.schemas import shared
from tests.support.swarm import assert_valid_records


def adopt(project, tasks=None, agent="finish", settings=None, **terms):
    folder = allocate_plan(project.repo, "by_hand")
    contract = plans.contract(folder.name, tasks, **terms)
    (folder / "README.md").write_text("# A plan\n")
    for number, task in enumerate(contract["tasks"], 1):
        name = task["id"][2:]
        (folder / f"{number}.task_{name}.md").write_text(f"# {task['id']}\n\nProse about {name}.\n")
    ledger = materialize(folder, contract)
    point_at(project, folder, agent, **(settings or {}))
    return ledger


def point_at(project, folder, agent="finish", **settings):
    plan = str(folder.relative_to(project.repo))
    project.write(None, agent, plan=plan, goal=None, **settings)


def give(project, task):
    """Run the command that a waiting task names."""
    reason = next(each for each in project.status()["tasks"] if each["id"] == task)["reason"]
    program, *words = shlex.split(reason.rpartition("; run: ")[2])
    assert program == "swarmlead"
    # Consents and amendments need a person, which the ledger tells by a terminal.
    controller, terminal = os.openpty()
    with os.fdopen(controller, "rb"), os.fdopen(terminal, "rb") as stdin:
        os.write(controller, b"yes\n")
        subprocess.run([program, *words], stdin=stdin, env=project.env, check=True)


def test_task_text_comes_from_the_markdown_and_finished_tasks_stay_so(project):
    ledger = adopt(project)
    project.commit({"a.txt": "By hand.\n"})
    ledger.start("T-a")
    assert ledger.gate("T-a", "AC-a").passed
    project.cli("run")
    assert "Prose about b." in project.brief("b")
    assert [launch["task"] for launch in project.facts("launch")] == ["T-b"]
    assert ledger.status("T-b") == "completed"
    assert_valid_records(project)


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
        give(project, next(t["id"] for t in project.status()["tasks"] if t["state"] == "blocked"))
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
    assert "INV-api: pass" in said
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
    assert "--grant fs_write_repo_scope" in project.cli("run", "--no-wait", code=3).stdout
    assert not project.facts("launch")
    give(project, "T-a")
    run = project.start()
    for name, word in (("T-a", "INV-api"), ("T-a", "sign-off"), ("T-b", "consent"), ("T-b", "INV")):
        project.wait(
            lambda n=name, w=word: (
                w in (project.facts("waiting", task=n) or [{}])[-1].get("reason", "")
            )
        )
        assert not project.facts("landed", task=name)
        give(project, name)
    assert project.exit_code(run) == 0
    assert "The public API does not change." in project.brief("b")
    assert len(project.facts("launch")) == 2
    assert_valid_records(project)


def test_without_the_delegation_grant_tasks_run_one_at_a_time(project):
    grants = [grant for grant in plans.GRANTS if grant != "agent_delegation"]
    adopt(project, [plans.task("a"), plans.task("b")], grants=grants)
    project.cli("run")
    assert not project.events("delegation")
    assert project.facts("landed")[0]["seq"] < project.facts("launch")[1]["seq"]


def test_a_v6_plan_runs(project):
    ledger = adopt(project, generation=6, grants=plans.GRANTS[:3])
    project.cli("run")
    assert ledger.status("T-b") == "completed"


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
    assert "enough for today" in project.cli("run", "--no-wait", code=3).stdout
    assert not project.facts("launch")
    give(project, "T-a")
    project.cli("run")


def test_the_contracts_context_figure_applies(project):
    agent = "[ $A = 1 ] && swarmlead capacity --context-pct 35 && cue never; finish"
    scheduling = {"handoff": {"fresh_context": "at 30% of the window", "cross_host_resume": "no"}}
    adopt(project, [plans.task("a")], agent, scheduling=scheduling)
    project.cli("run")
    assert project.facts("end")[0]["reason"] == "context_pressure"


def test_a_successor_is_told_what_already_failed(project):
    ledger = adopt(project, [plans.task("a")])
    ledger.start("T-a")
    assert not ledger.gate("T-a", "AC-a").passed
    project.cli("run")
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
    give(project, "T-a")
    project.cli("run")


def test_a_limit_on_dispatches_counts_launches(project):
    limit = {**plans.SPEND, "id": "dispatches", "unit": "dispatches", "limit": 2}
    adopt(project, [plans.task(name) for name in "abcd"], limits=[limit])
    assert "dispatches is over its ceiling" in project.cli("run", "--no-wait", code=3).stdout
    assert len(project.facts("launch")) == 2


def test_a_task_that_lacks_only_a_confirmation_gets_no_agent(project):
    ledger = adopt(project, [plans.task("a")], invariants=[plans.INVARIANT])
    project.commit({"a.txt": "By hand.\n"})
    ledger.start("T-a")
    assert ledger.gate("T-a", "AC-a").passed
    project.cli("run", "--no-wait", code=3)
    give(project, "T-a")
    project.cli("run")
    assert not project.facts("launch")


def test_what_was_spent_before_counts_against_the_limit(project):
    agent = """
    python -c "from pathlib import Path; from orchestrator.mail.outbox import spool_of_caller
    spool_of_caller(Path('../../mail')).post('signal', signal={'cost_usd': 2})
    "; cue never
    """
    ledger = adopt(project, agent=textwrap.dedent(agent))
    set_host_ability(project.repo, "meter_spend", True)
    ledger.sample("spend", 9, "USD", source="an earlier lead", evidence_path="README.md")
    assert "11 of 10 USD" in project.cli("run", "--no-wait", code=3).stdout
