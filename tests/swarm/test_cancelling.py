"""What `skip` does to the commands of a landing in progress."""

from tests.support.swarm import task


def test_skipping_a_task_ends_its_review_command_and_keeps_the_lead(project):
    held = f"touch {project.shared}/reviewing; exec sleep 600"
    review = f"[ $SWARMLEAD_TASK != T-a ] || {{ {held}; }}"
    tasks = [task("a", locks="db"), task("b", ["a"], locks="db")]
    project.write(tasks, review=review)
    run = project.start()
    project.marked("reviewing")
    project.cli("skip", "a")
    assert project.exit_code(run) == 0
    assert (len(project.facts("lead")), project.facts("rejected")) == (1, [])
