"""A lead notices what the developer does to the branch while it runs."""

from tests.support.swarm import task


def head(project):
    return project.git("rev-parse", "swarm/demo").strip()


def test_a_reset_during_the_final_gates_starts_no_agent_and_can_be_taken_back(project):
    wait = f"cd {project.shared}; touch gating; until [ -e go ]; do sleep .1; done"
    gate = f'test -f a.txt && if [ "$SWARMLEAD_TASK" = T-final ]; then {wait}; fi'
    project.write([task("a", gates=[gate])])
    run = project.start()
    project.marked("gating")
    before = head(project)
    project.git("branch", "-f", "swarm/demo", "main")
    project.cue("go")
    project.wait_for("parked")
    assert [each["task"] for each in project.status()["escalations"]] == ["T-a"]
    project.git("branch", "-f", "swarm/demo", before)
    assert project.exit_code(run) == 0
    assert (len(project.facts("launch")), head(project)) == (1, before)
