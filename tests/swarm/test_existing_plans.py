"""A real run of a plan that swarmlead did not write. tests/inprocess has its rules."""

from tests.support.existing_plans import adopt
from tests.support.swarm import assert_valid_records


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
