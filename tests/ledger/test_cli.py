import io
import json
import os
import pty
import subprocess

import pytest

from ledger import allocate_plan, cli
from ledger.lock import PlanLock
from tests.ledger.plans import (
    DIGEST,
    REGRESSION,
    SPEND,
    adaptation,
    contract,
    files_of,
    run_cli,
    task,
)

GATE = ("--task", "T-a", "--criterion", "AC-a")
STATEMENT = ("append", "--type", "observation", "--json", {"statement": "seen"})
LAUNCH = {"transport": "headless", "via": "agentkit", "worktree": "../w", "prompt_digest": DIGEST}
METER = ("--caps", {"meter_spend": True})


def test_materialize(tmp_path):
    folder = allocate_plan(tmp_path, "demo")
    (folder / "README.md").write_text("# Demo")
    draft = tmp_path / "draft.json"
    draft.write_text(json.dumps(contract(folder.name)))
    words = ("materialize", "--plan", folder, "--contract", draft, "--authority", "Ada")
    assert run_cli(*words, "--mechanism", "telepathy").code == 1
    assert not (folder / "contract.json").exists()
    assert run_cli(*words, "--mechanism", "pre_authorization", "--note", "go").code == 0
    event = json.loads((folder / "journal.ndjson").read_text())
    assert (event["authority"], event["mechanism"]) == ("Ada", "pre_authorization")
    assert event["note"] == "go"


def test_append(plan):
    assert plan.cli(*STATEMENT).out == "OK: appended observation seq 2\n"
    assert plan.last()["actor"] == {"kind": "agent", "identity": "caller"}
    again = plan.cli(*STATEMENT, "--idempotent")
    assert again.out == "OK: nothing appended; there is already observation seq 2\n"
    flags = ("--trust", "imported", "--evidence-path", "README.md", "--note", "from CI")
    assert (
        plan.cli(*STATEMENT, *flags, "--actor-kind", "helper", "--actor-identity", "ci").code == 0
    )
    assert plan.last().items() >= {"trust": "imported", "note": "from CI", "seq": 3}.items()
    assert plan.last()["actor"] == {"kind": "helper", "identity": "ci"}
    assert plan.cli(*STATEMENT, "--trust", "observed", "--evidence-path", "README.md").code == 1


def test_a_human_actor_needs_a_note_or_a_terminal(plan):
    words = (*STATEMENT, "--actor-kind", "human")
    assert "this needs a person" in plan.cli(*words).err
    assert plan.cli(*words, "--human-note", plan.human_note(), "--note", "n" * 600).code == 0
    assert " | human authority marker: note " in plan.last()["note"]


@pytest.mark.parametrize(("answer", "code", "revision"), [(b"yes\n", 0, 2), (b"no\n", 1, 1)])
def test_amend_asks_at_a_terminal(plan, answer, code, revision):
    command = plan.command("amend", "--limit", "spend=20", "--authority", "Ada", "--note", "more")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    result = subprocess.run(command, stdin=terminal, capture_output=True)
    os.close(keyboard)
    os.close(terminal)
    assert (result.returncode, plan.ledger.contract["revision"]) == (code, revision)


def test_amend(plan, tmp_path):
    draft = tmp_path / "draft.json"
    draft.write_text(json.dumps(plan.ledger.contract | {"title": "Amended"}))
    words = ("amend", "--contract", draft, "--authority", "Ada", "--note", "a title")
    assert plan.cli(*words).code == 1
    human = ("--human-note", plan.human_note(), "--mechanism", "pre_authorization")
    assert plan.cli(*words, *human).out.split()[-1] == plan.ledger.contract_id
    assert plan.ledger.contract["title"] == "Amended"
    assert plan.last()["mechanism"] == "pre_authorization"


def test_start_gate_reuse_and_complete(make_plan):
    plan = make_plan(git=True)
    check = ("--json", '"test -f a.txt"')
    assert plan.cli("start", "--task", "T-b").code == 3
    assert plan.cli("start", "--task", "T-a").code == 0
    assert plan.last()["fingerprint"] == {"revision": plan.git("rev-parse", "HEAD"), "dirty": ""}
    assert plan.cli("gate", *GATE, *check).code == 1
    assert plan.cli("reuse", *GATE, *check).code == 1
    assert plan.cli("complete", "--task", "T-a").code == 4
    plan.write({"a.txt": ""})
    assert plan.cli("gate", *GATE, *check, "--timeout", "30").out.startswith("RAN: exit 0")
    assert plan.last()["timeout_seconds"] == 30
    assert plan.cli("gate", *GATE).out.startswith("REUSED: exit 0")
    assert plan.cli("gate", *GATE, "--no-reuse").out.startswith("RAN: exit 0")
    assert plan.cli("reuse", "--task", "T-a", *check).code == 0
    assert plan.cli("reuse", *GATE, "--selection", "fast").code == 1
    assert plan.cli("complete", "--task", "T-a").code == 0


def test_control(make_plan):
    plan = make_plan(task("a", "sh c.sh"), criteria={"AC-a": {"control": REGRESSION}}, git=True)
    words = ("control", *GATE, "--command", "sh c.sh", "--artifact", "c.sh")
    plan.cli("start", "--task", "T-a")
    plan.write({"c.sh": "test -f a.txt"})
    assert plan.cli(*words).code == 1
    plan.write({"a.txt": ""})
    assert plan.cli(*words).code == 0


def test_signoff_and_consent(make_plan):
    plan = make_plan(criteria={"AC-a": {"accepted_evidence": ["asserted"]}}, checkpoints=["Ask"])
    words = ("signoff", "--criterion", "AC-a", "--evidence-path", "README.md", "--authority", "Ada")
    assert plan.cli(*words).code == 1
    plan.ledger.start("T-a")
    assert plan.cli(*words).code == 0
    consent = ("consent", "--authority", "Ada", "--human-note", plan.human_note(), "--checkpoint")
    assert plan.cli(*consent, "2").code == 1
    assert plan.cli(*consent, "1", "--before", "T-b").code == 0
    assert plan.cli("needs").out.startswith("T-b, before start: consent checkpoint 1: Ask\n")
    assert plan.cli(*consent, "1").code == 0
    assert plan.cli("needs", "--task", "T-b").out == "OK: nothing needs the developer\n"


def test_delegate(plan, install):
    def delegate(operation, request, task="T-a", *more):
        return plan.cli("delegate", operation, "--task", task, "--json", request, *more).code

    install("ak", """echo '{"interface": 1}'""")
    plan.ledger.start("T-a")
    assert delegate("launch", LAUNCH, "T-a", "--caps", {"subagents": True}) == 5
    assert plan.cli("config", "enable", "agentkit").code == 0
    assert delegate("launch", LAUNCH | {"trust": "observed"}) == 5
    assert delegate("launch", LAUNCH) == 0
    first = {"delegation_id": plan.last()["delegation_id"]}
    assert delegate("launch", LAUNCH, "T-a", "--actor-identity", first["delegation_id"]) == 5
    assert delegate("launch", LAUNCH | {"delegation_id": "d2", "note": "second"}) == 0
    assert delegate("collect", first | {"state": "completed"}, "T-b") == 5
    assert delegate("collect", first | {"state": "completed", "result_path": "README.md"}) == 0
    assert delegate("cancel", first) == 5
    assert delegate("cancel", {"delegation_id": "d2"}) == 0
    shown = plan.cli("delegate", "observe").json
    assert [(row["state"], row["result_path"]) for row in shown] == [
        ("completed", "README.md"),
        ("cancelled", None),
    ]
    assert plan.cli("delegate", "observe", "--task", "T-b").json == []


def test_inspect_project_roll_and_export(plan, tmp_path):
    plan.finish("a")
    assert plan.cli("project").code == 0
    assert json.loads((plan.folder / "state.json").read_text()) == plan.ledger.snapshot()
    assert "journal-archive-000001-000003.ndjson" in plan.cli("roll").out
    lines = run_cli("inspect", "--plan", plan.journal).out.splitlines()
    assert lines[1:] == ["   1 approval", "   2 task_start T-a", "   3 gate_run T-a AC-a"]
    assert plan.cli("export", "--dest", tmp_path / "copy").code == 0
    assert (tmp_path / "copy" / "EXPORT_MANIFEST.json").exists()


def test_context_and_freshness(plan, tmp_path):
    summary = tmp_path / "summary.json"
    summary.write_text(plan.cli("context", "--task", "T-a").out)
    assert plan.cli("freshness", "--task", "T-a", "--summary", summary).code == 0
    plan.write({"a.txt": ""})
    assert plan.cli("freshness", "--task", "T-a", "--summary", summary).code == 1


def test_report_hold_exhaust_recover_and_settle(plan):
    assert plan.cli("report").json["limits"][0]["enforced"] is False
    report = plan.cli("report", *METER, "--instructions", plan.human_note()).json
    assert report["limits"][0]["enforced"] is True
    assert report["usage"]["instruction_bytes"]["value"] == 9
    assert plan.cli("hold").code == 0
    assert plan.cli("exhaust", "--limit", "spend", "--detail", "gone").code == 0
    assert plan.cli("hold").code == 1
    assert plan.cli("recover", "--limit", "spend").code == 0
    assert plan.cli("hold").code == 0
    event = plan.ledger.append(
        "adaptation", adaptation(resource_impact={"declared": 1, "unit": "USD"})
    )
    settle = ("settle", "--key", f"seq-{event['seq']}", "--disposition")
    assert [plan.cli(*settle, word).code for word in ("lost", "released", "committed")] == [1, 0, 1]


def test_config_abilities_and_routing(plan, home, install):
    install("ak", """echo '{"interface": 1}'""")
    assert plan.cli("config", "enable", "agentkit", "--version", "v0.6.0").code == 0
    assert run_cli("config", "host", "telemetry=true", "--user").code == 0
    assert "telemetry" in (home / ".dwp" / "config.json").read_text()
    assert plan.cli("abilities").json["sources"]["subagents"] == ["addon:agentkit"]
    assert plan.cli("abilities", "--host-only").json["abilities"]["subagents"] is False
    able = plan.cli("capabilities", *METER).json
    assert [name for name in able if able[name]] == ["meter_spend", "telemetry"]
    assert plan.cli("routing").json["parallel"]["posture"] == "parallel_authorized"
    assert run_cli("config", "disable", "agentkit", "--repo", plan.repo).code == 0
    assert plan.cli("config", "show").json["addons"]["agentkit"]["enabled"] is False


def test_self_test():
    assert run_cli("self-test").out == "self-test: OK (7 probes)\n"


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ([], 2, "give a verb"),
        (["dance"], 2, "no verb 'dance'"),
        (["delegate"], 2, "delegate launch, delegate observe"),
        (["inspect", "--colour"], 2, "--colour"),
        (["start"], 2, "start needs --task"),
        (["append", "--type", "observation"], 2, "append needs --json"),
        (["materialize"], 2, "needs --contract"),
        (["amend", "--authority", "Ada", "--note", "why"], 2, "--contract, --grant or --limit"),
        (["signoff"], 2, "needs --criterion"),
        (["export"], 2, "needs --dest"),
        (["gate", *GATE, "--json", "test -f a.txt"], 2, "JSON string or an array"),
        (["gate", *GATE, "--timeout", "soon"], 2, "--timeout"),
        (["config", "host", "telemetry"], 2, "ABILITY=true"),
        (["config", "enable", "teleport"], 1, "not an addon"),
        (["start", "--task", "T-\x1b[2J"], 1, "has no task"),
        (["start", "--task", "T-a", "--wait", "nan"], 2, "0 s or more"),
        (["start", "--task", "T-a", "--actor-kind", "robot"], 1, "the actor is invalid"),
        (["append", "--type", "gossip", "--json", "{}"], 1, "is not one of"),
        (["append", "--type", "observation", "--json", "{"], 1, "not valid JSON"),
        (["append", "--type", "task_start", "--json", "{}"], 1, "task: Field required"),
        (["materialize", "--contract", "absent.json"], 1, "cannot read absent.json"),
        (["report", "--caps", '{"flying": true}'], 1, "not a host ability"),
        (["inspect", "--plan", "absent"], 1, "no plan folder"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(plan, words, code, cause):
    before = files_of(plan.repo)
    result = plan.cli(*words)
    assert (result.code, result.out) == (code, "")
    assert cause in result.err
    assert "\x1b" not in result.err
    assert files_of(plan.repo) == before


def test_every_verb_that_is_not_said_to_write_leaves_the_folder_alone(plan):
    plan.ledger.start("T-a")
    plan.append_bytes(b'{"torn')
    verbs = [line[2:19].split() for line in run_cli("--help").out.splitlines() if line[:2] == "  "]
    readers = [verb for verb in verbs if not cli.writes(verb) and not cli.writes([*verb, "KEY"])]
    assert len(readers) == 13
    before = files_of(plan.repo)
    for verb in readers:
        assert (
            plan.cli(*verb, *GATE, "--summary", plan.folder / "manifest.json", "--force").err == ""
        )
    assert files_of(plan.repo) == before
    assert cli.writes(["--plan", "inspect", "--task", "T-a", "start"])
    assert not cli.writes(["start", "--help"])


def test_a_closed_pipe_is_no_error_message(plan):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(plan.command("inspect"), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_consent_needs_a_person(make_plan, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("yes\n"))
    plan = make_plan(checkpoints=["Ask"])
    words = ("consent", "--authority", "Ada", "--checkpoint", "1")
    for more in ((), ("--before", "T-b")):
        assert "needs a person" in plan.cli(*words, *more).err
    assert plan.types() == ["approval"]
    assert plan.cli(*words, "--human-note", plan.human_note()).code == 0
    assert plan.last()["note"].startswith("human authority marker: note ")


def test_a_task_has_two_spellings(plan):
    assert plan.cli("start", "--task", "a").out == "OK: T-a started at seq 2\n"
    assert "no task 'T-z'" in plan.cli("delegate", "observe", "--task", "z").err


def test_a_delegation_names_the_field_that_it_lacks(plan):
    plan.ledger.start("T-a")
    for operation, field in (("launch", "via and transport"), ("cancel", "give a delegation_id")):
        result = plan.cli("delegate", operation, "--task", "T-a", "--json", {})
        assert (result.code, field in result.err) == (5, True)


def test_materialize_waits_only_as_long_as_it_is_told(plan, monkeypatch):
    PlanLock(plan.folder, "another").acquire(0)
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("it waited"))
    words = ("materialize", "--contract", plan.folder / "contract.json", "--wait")
    assert "held by another" in plan.cli(*words, "0").err
    assert plan.cli(*words, "nan").code == 2


def test_a_limit_that_holds_nothing_says_so(make_plan):
    plan = make_plan(limits=[SPEND, SPEND | {"id": "soft", "enforcement": "advisory"}])
    plan.ledger.sample("spend", 11, "USD", source="meter", evidence_path="README.md")
    assert "holds nothing" in plan.cli("exhaust", "--limit", "soft").out
    result = plan.cli("hold")
    assert result.code == 0
    assert "11 of 10 USD, but is advisory: the host lacks the ability meter_spend" in result.out


def test_config_finds_the_repository_from_a_subfolder(make_plan, monkeypatch):
    plan = make_plan(git=True)
    plan.write({"src/deep/a.txt": ""})
    monkeypatch.chdir(plan.repo / "src/deep")
    assert run_cli("config", "enable", "agentkit").code == 0
    assert list(plan.repo.rglob("config.json")) == [plan.repo / ".dwp/config.json"]
