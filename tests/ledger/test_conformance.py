"""Against DWP's published schemas and fixture. Each test skips when what it reads is absent."""

import json
import shutil

import pytest

from ledger import Ledger, set_addon, set_host_ability
from ledger.addons import DESCRIPTORS
from ledger.events import CATALOGUE
from tests.ledger.plans import AUTONOMY, DIGEST, INVARIANT, REGRESSION, adaptation, run_cli, task
from tests.support.schemas import schema, shared, validate, validate_record

FIXTURE = "PLAN_v7_fixture_minimal"
TASK = "T-publish-schemas"


def read(path):
    return json.loads(path.read_text())


def validate_folder(folder):
    validate(read(folder / "manifest.json"), "dwp/plan-manifest-v7.schema.json")
    for path in [folder / "contract.json", *folder.glob("contracts/*.json")]:
        validate_record(read(path))
    for path in folder.glob("journal*.ndjson"):
        for line in path.read_text().splitlines():
            validate_record(json.loads(line))
    ledger = Ledger(folder)
    ledger.project()
    validate_record(read(folder / "state.json"))
    # DWP reserves these two values for its own helper; the rest of the shape is the same.
    reserved = {"schema": "https://deepworkplan.com/schema/context-manifest/v6.json"}
    reserved["derived_by"] = "dwp context_manifest.py"
    for item in ledger.contract["tasks"]:
        validate(ledger.context(item["id"]) | reserved, "dwp/context-manifest-v6.schema.json")


@pytest.fixture
def fixture(tmp_path):
    folder = tmp_path / ".dwp" / "plans" / FIXTURE
    folder.mkdir(parents=True)
    for path in shared(f"samples/dwp/{FIXTURE}").iterdir():
        shutil.copyfile(path, folder / path.name)
    return folder


def test_the_fixture_opens_and_shows_its_delegation(fixture):
    ledger = Ledger(fixture)
    assert ledger.contract_id == read(fixture / "manifest.json")["contract"]["id"]
    assert ledger.status(TASK) == "in_progress"
    (shown,) = run_cli("--plan", fixture, "delegate", "observe").json
    assert (shown["delegation_id"], shown["state"], shown["seq"]) == ("d-fixture-1", "completed", 4)
    assert {need.kind for need in ledger.needs()} == {"consent", "invariant", "control"}


def test_the_fixture_takes_further_events_that_validate(fixture):
    original = (fixture / "journal.ndjson").read_bytes()
    ledger = Ledger(fixture, own_transports={"builtin": "headless"})
    request = {"transport": "headless", "via": "builtin", "prompt_digest": DIGEST}
    ledger.launch(TASK, delegation_id="d2", worktree=None, **request)
    ledger.cancel("d2")
    (ledger.repo / "scripts").mkdir()
    (ledger.repo / "scripts" / "check-schema-contract.py").touch()
    assert ledger.gate(TASK, "AC-valid-contract-shape").passed
    (fixture / "README.md").write_text("# Fixture")
    ledger.amend(ledger.contract | {"title": "Amended"}, authority="Ada", reason="A new title.")
    assert (fixture / "journal.ndjson").read_bytes().startswith(original)
    assert [event["seq"] for event in ledger.events()] == list(range(1, 10))
    validate_folder(fixture)


@pytest.mark.parametrize(("generation", "terms"), [(7, {}), (8, {"autonomy": AUTONOMY})])
def test_every_type_of_event_that_we_write_validates(make_plan, generation, terms):
    schema(f"dwp/journal-event-v{generation}.schema.json")
    criteria = {"AC-a": {"control": REGRESSION}, "AC-b": {"accepted_evidence": ["asserted"]}}
    terms = terms | {"criteria": criteria, "invariants": [INVARIANT], "generation": generation}
    plan = make_plan(task("a"), task("b"), git=True, **terms)
    ledger = plan.ledger
    for name in ("T-a", "T-b"):
        plan.cli("start", "--task", name)
    ledger.gate("T-a", "AC-a")
    ledger.record_control(ledger.run_control("T-a", "AC-a", [".gitignore"], cwd=plan.repo))
    ledger.signoff("AC-b", evidence_path="README.md", authority="Ada")
    plan.launch()
    ledger.collect("d1", "completed", result_path="README.md")
    plan.cli("complete", "--task", "T-a")
    ledger.sample("spend", 0.5, "USD", source="meter", evidence_path="README.md")
    ledger.observe("INV-api: fail: it changed")
    ledger.append("adaptation", adaptation(decision="refused", reason="no"))
    ledger.append("selection", {"task": "T-a", "priority_boost": False})
    ledger.append(
        "intervention", {"category": "new_authority", "description": "d", "question": "q"}
    )
    ledger.append("view_render", {"view": "tasks", "snapshot_digest": "a" * 64})
    edit = {"trigger": "AC-a", "editor": "Ada", "authority": "developer"}
    ledger.append("reconciliation", edit, actor_kind="human")
    if generation == 8:
        ledger.block("T-a", reason="Unclear.", needs="A choice", escalation="C3", resolver="lead")
        validate_record(read(plan.folder / "state.json"))
        ledger.unblock("T-a", note="Chosen.")
        ledger.block("T-a", reason="Logged out.", needs="A login", escalation="C2")
    ledger.roll()
    plan.append_bytes(b'{"torn')
    plan.amend(lambda draft: draft["acceptance"]["criteria"][0].update(statement="Changed."))
    assert set(plan.types()) == {kind for kind in CATALOGUE if not ledger.generation.lacks(kind)}
    validate_folder(plan.folder)


def test_our_descriptors_match_the_published_ones():
    for descriptor in DESCRIPTORS.values():
        validate(descriptor, "dwp/addon-descriptor-v1.schema.json")
    for key in ("agentkit", "herdr"):
        assert DESCRIPTORS[key] == read(shared(f"schemas/dwp/{key}.addon.json"))


def test_the_config_that_we_write_validates(tmp_path):
    set_addon(tmp_path, "herdr", enabled=True, version="v0.3.2", note="for panes")
    set_host_ability(tmp_path, "meter_spend", True)
    validate(read(tmp_path / ".dwp" / "config.json"), "dwp/dwp-config-v1.schema.json")
