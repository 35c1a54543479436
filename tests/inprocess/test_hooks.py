"""The command that `on_event` names."""

from orchestrator.core import facts
from tests.support.swarm import task


def test_a_failing_hook_is_one_warning_and_gets_no_accounts_credentials(project):
    project.write([task("a")], on_event='test -z "$ANTHROPIC_API_KEY" && exit 5')
    project.record(facts.Blocked(task="T-a", escalation="C3", needs="which?"))
    said = [project.cli("run", code=3, env={"ANTHROPIC_API_KEY": "of-the-lead"}) for _ in range(2)]
    assert ["warning: on_event exited with 5; see " in each.stdout for each in said] == [
        True,
        False,
    ]
    assert len(list(project.folder.glob("swarm/events/*.json"))) == 2
