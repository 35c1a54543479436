import hashlib

import pytest

from ledger import Ledger, LedgerError, Refused, set_addon, set_host_ability
from tests.ledger.plans import DIGEST, GRANTS, OWN_TRANSPORTS, task


def refused(plan, act, reason):
    """The act is refused for `reason`, and that refusal is all that gets written."""
    before = plan.types()
    with pytest.raises(Refused, match=reason) as caught:
        act()
    assert plan.types() == [*before, "refusal"]
    assert (plan.last()["stage"], plan.last()["reason"]) == ("dispatch", caught.value.reason)


@pytest.fixture
def started(plan):
    plan.ledger.start("T-a")
    return plan


@pytest.fixture
def unmarked(make_plan):
    plan = make_plan(task("a", parallel_safe=False), task("b"), git=True)
    plan.ledger.start("T-a")
    return plan


def test_a_launch_needs_a_v7_contract(make_plan):
    plan = make_plan(generation=6)
    plan.ledger.start("T-a")
    refused(plan, plan.launch, "needs a v7 contract")
    assert plan.ledger.delegation_problem() == plan.last()["reason"]


def test_subagents_that_are_off_stop_the_hosts_own_transports_but_no_addon(started, install):
    assert started.ledger.delegation_problem() is None
    set_host_ability(started.repo, "subagents", False)
    refused(started, started.launch, "subagents are off")
    assert started.ledger.delegation_problem() == started.last()["reason"]
    assert "subagents" not in started.ledger.abilities().names
    install("ak", """echo '{"interface": 1}'""")
    set_addon(started.repo, "agentkit", enabled=True)
    assert started.launch(via="agentkit")["state"] == "launched"


def test_a_launch_needs_the_grant(make_plan):
    plan = make_plan(grants=GRANTS[:-1])
    plan.ledger.start("T-a")
    refused(plan, plan.launch, "does not grant agent_delegation")


def test_a_launch_needs_a_started_unfinished_task(plan):
    refused(plan, lambda: plan.launch("T-nope"), "no task 'T-nope'")
    refused(plan, plan.launch, "has not started")
    plan.finish("a")
    refused(plan, plan.launch, "already completed")


def test_a_launch_needs_parallel_safe_or_a_read_only_delegate(unmarked):
    refused(unmarked, unmarked.launch, "not parallel_safe")
    assert unmarked.launch(worktree=None)["note"].startswith("read-only tree ")


def test_a_read_only_delegate_on_an_unmarked_task_needs_git(make_plan):
    plan = make_plan(task("a", parallel_safe=False))
    plan.ledger.start("T-a")
    refused(plan, lambda: plan.launch(worktree=None), "without git")


@pytest.mark.parametrize(
    ("via", "transport", "reason"),
    [
        ("agentkit", "interactive", "declares the transport headless"),
        ("builtin", "interactive", "declares the transport headless"),
        ("vim", "headless", "not an addon that declares a transport"),
    ],
)
def test_a_launch_needs_the_transport_that_the_addon_declares(started, via, transport, reason):
    refused(started, lambda: started.launch(via=via, transport=transport), reason)


def test_a_launch_needs_the_addon_to_be_an_effective_source(started, install):
    def launch():
        return started.launch(via="agentkit")

    install("ak", """echo '{"interface": 2}'""")
    refused(started, launch, "not enabled")
    set_addon(started.repo, "agentkit", enabled=True)
    refused(started, launch, "its interface is 2")
    install("ak", """echo '{"interface": 1}'""")
    assert launch()["via"] == "agentkit"


@pytest.mark.parametrize("field", ["prompt_digest", "delegation_id", "worktree"])
def test_a_malformed_launch_is_refused(started, field):
    refused(started, lambda: started.launch(**{field: "../" * 200}), field)


@pytest.mark.parametrize("ending", ["completed", "failed", "cancelled"])
def test_one_launch_then_exactly_one_terminal_state(started, ending):
    ledger = started.ledger
    started.launch(kind="codex", profile="work")
    refused(started, started.launch, "already used")
    event = ledger.cancel("d1") if ending == "cancelled" else ledger.collect("d1", ending)
    assert (event["state"], event["kind"], event["profile"]) == (ending, "codex", "work")
    assert "prompt_digest" not in event
    refused(started, lambda: ledger.collect("d1", "completed"), f"already {ending}")
    refused(started, lambda: ledger.cancel("d1"), f"already {ending}")
    refused(started, started.launch, "already used")
    assert ledger.delegation("d1") == event


def test_only_a_launched_delegation_is_collected(started):
    refused(started, lambda: started.ledger.collect("d9", "failed"), "no delegation 'd9'")
    started.launch()
    with pytest.raises(LedgerError, match="completed or failed"):
        started.ledger.collect("d1", "launched")


def test_a_result_is_digested_and_must_stay_inside(started):
    def collect(path):
        return started.ledger.collect("d1", "completed", result_path=path)

    started.launch()
    started.write({"result.txt": "all done"})
    refused(started, lambda: collect("../result.txt"), "result_path")
    refused(started, lambda: collect(str(started.repo / "result.txt")), "result_path")
    expected = hashlib.sha256(b"all done").hexdigest()
    assert collect("result.txt")["result_digest"] == f"sha256:{expected}"


def test_a_delegation_is_never_evidence(started):
    started.launch()
    started.ledger.collect("d1", "completed")
    assert started.ledger.status("T-a") == "in_progress"
    with pytest.raises(Refused, match="AC-a has no accepted evidence"):
        started.ledger.complete("T-a")


def test_an_open_delegation_keeps_its_task_open(started):
    started.launch()
    started.finish("a")
    assert started.ledger.obstacles("T-a") == ["delegation d1 is still open"]
    started.ledger.cancel("d1")
    assert started.ledger.status("T-a") == "completed"


@pytest.mark.parametrize("sign", ["herdr", "lane", "worktree"])
def test_a_delegate_never_delegates(started, sign, monkeypatch, tmp_path):
    started.launch()
    if sign == "herdr":
        monkeypatch.setenv("HERDR_PEERS_DEPTH", "1")
    elif sign == "lane":
        monkeypatch.setenv("SWARMLEAD_LANE", "local:a:1")
        monkeypatch.setenv("SWARMLEAD_PLAN", str(started.folder))
    else:
        (tmp_path / "lane").mkdir()
        monkeypatch.chdir(tmp_path / "lane")
    refused(started, lambda: started.launch(delegation_id="d2"), "a delegate never delegates")


def test_a_read_only_delegate_that_edits_an_already_dirty_file_fails(unmarked):
    unmarked.write({"notes.txt": "mine"})
    unmarked.launch(worktree=None)
    unmarked.write({"notes.txt": "the delegate's"})
    with pytest.raises(Refused, match=r"notes\.txt"):
        unmarked.ledger.collect("d1", "completed")
    assert unmarked.ledger.delegation("d1")["state"] == "failed"


def test_a_siblings_commit_does_not_fail_a_read_only_delegate(unmarked):
    unmarked.launch(worktree=None)
    unmarked.ledger.start("T-b")
    unmarked.commit({"b.txt": "done"})
    assert unmarked.ledger.collect("d1", "completed")["state"] == "completed"


def test_a_read_only_delegate_that_commits_its_task_fails(unmarked):
    unmarked.launch(worktree=None)
    unmarked.commit({"a.txt": "done"})
    with pytest.raises(Refused, match=r"a\.txt"):
        unmarked.ledger.cancel("d1")
    assert unmarked.ledger.delegation("d1")["state"] == "failed"


def test_a_read_only_launch_by_dwp_is_checked_by_its_mark(unmarked):
    unmarked.launch(worktree=None)
    (unmarked.folder / "analysis_results/delegations/d1/tree.json").unlink()
    unmarked.write({"new.txt": ""})
    with pytest.raises(Refused, match="the working tree changed"):
        unmarked.ledger.collect("d1", "completed")


RUN = {"task": "T-a", "criterion": "AC-a", "command": "test -f a.txt", "cwd": "."}
RUN |= {"timeout_seconds": 1, "exit_code": 0}
LAUNCH = {"task": "T-a", "delegation_id": "d1", "transport": "headless", "via": "agentkit"}
LAUNCH |= {"state": "launched", "prompt_digest": DIGEST}
OBSERVED = {"trust": "observed", "evidence_path": "README.md"}
SAMPLE = {"source": "meter", "limit_id": "spend", "value": 0, "unit": "USD"}
HOST = {"kind": "host_adapter", "identity": "meter"}


@pytest.mark.parametrize(
    ("kind", "payload", "options"),
    [
        ("delegation", LAUNCH, {}),
        ("gate_run", RUN, OBSERVED),
        ("gate_run", RUN, {"trust": "asserted", "actor_kind": "human"}),
        ("journal_repair", {"byte_offset": 0, "cause": "none"}, {}),
        ("observation", {**RUN, "type": "gate_run"}, {}),
        ("observation", {"statement": "it passes"}, OBSERVED),
        ("observation", {"statement": "it passes", **OBSERVED}, {}),
        ("observation", {"statement": "it passes", **OBSERVED}, {"trust": "asserted"}),
        ("observation", {"statement": "it passes", **OBSERVED}, {"actor_kind": "host_adapter"}),
        ("control_pair", {"criterion": "AC-a", **OBSERVED}, {}),
        ("resource_sample", {**SAMPLE, **OBSERVED}, {}),
        ("resource_sample", {**SAMPLE, **OBSERVED, "actor": HOST}, {}),
        ("observation", {"statement": "early", "seq": 1}, {}),
        ("approval", {"authority": "me", "mechanism": "plan_authorship"}, {"actor_kind": "agent"}),
    ],
)
def test_no_direct_append_forges_what_the_ledger_must_witness(started, kind, payload, options):
    before = started.journal.read_bytes()
    with pytest.raises(Refused):
        started.ledger.append(kind, payload, **options)
    assert started.journal.read_bytes() == before


@pytest.mark.parametrize("finished_first", [True, False])
def test_only_a_sibling_at_work_excuses_a_change(make_plan, finished_first):
    plan = make_plan(task("a"), task("b", touched_surface=["."]), git=True)
    plan.ledger.start("T-a")
    if finished_first:
        plan.finish("b")
    plan.launch(worktree=None)
    plan.write({"changed.txt": ""})
    if finished_first:
        with pytest.raises(Refused, match=r"changed\.txt"):
            plan.ledger.collect("d1", "completed")
    else:
        plan.finish("b")
        assert plan.ledger.collect("d1", "completed")["state"] == "completed"


def test_the_ledgers_own_writes_do_not_fail_a_read_only_delegate(unmarked):
    folder = unmarked.folder.rename(unmarked.repo / unmarked.folder.name)
    unmarked.ledger = Ledger(folder, own_transports=OWN_TRANSPORTS)
    unmarked.launch(worktree=None)
    assert unmarked.ledger.collect("d1", "completed")["state"] == "completed"
