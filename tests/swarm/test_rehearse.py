"""`swarmlead rehearse`."""

import json

from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.rehearsal.claims import ClaimChecks
from orchestrator.rehearsal.director import Witnessed
from orchestrator.system.processes import any_marked
from tests.support.desktop import Desktop
from tests.support.swarm import assert_valid_records


def test_a_rehearsal_leaves_evidence_and_a_project_that_runs_again(project):
    project.repo = project.root / "my rehearsal"
    desktop = Desktop(project)
    result = project.cli("rehearse", "--dir", project.repo, cwd=project.root)

    evidence = json.loads((project.folder / "analysis_results/rehearsal.json").read_text())
    assert "agents are scripted" in result.stdout
    assert evidence["passed"] and len(evidence["claims"]) == 11
    assert [lead["how"] for lead in project.facts("lead")] == ["claim", "handover", "takeover"]
    assert not any_marked(project.marker) and not desktop.shown()
    assert_valid_records(project)

    # The claims can fail: here the branch has lost its work, and a packet its acceptance.
    project.git("branch", "-f", "swarm/wordstats", "main")
    next(project.folder.glob("analysis_results/handoff/*words.accepted.json")).unlink()
    claims = ClaimChecks(PlanRecords(Layout(project.folder)), Witnessed(0, 0)).claims(scripted=True)
    assert [claim.evidence for claim in claims if not claim.holds][:2] == [
        "it has no acceptance",
        "T-words is off the branch",
    ]

    settings = project.repo / "swarm.toml"
    settings.write_text(settings.read_text().replace('name = "wordstats"', 'name = "again"'))
    project.cli("run")
    assert "def words" in project.landed("wordstats/words.py", "swarm/again")


def test_a_pool_whose_agents_fail_fails_the_rehearsal(project):
    accounts = [{"agent": "local", "profile": name} for name in ("w1", "w2")]
    project.write([{"id": "a", "gates": ["true"]}], "exit 1", accounts=accounts)
    result = project.cli("rehearse", "--pool", "swarm.toml", "--dir", project.root / "r", code=1)
    assert "FAILED The run went as staged" in result.stdout
    assert not any_marked(project.marker)
