"""A plan's records survive `git clean -xdf`, and its work survives the state folder."""

import shutil
import subprocess
from contextlib import suppress

from orchestrator.plan.checkpoint import records_ref, save_for_command
from orchestrator.plan.layout import Layout
from tests.support.swarm import alive, assert_valid_records, task

REF = records_ref("demo")
HALF_THEN_REST = "[ $T$A = a1 ] && echo half > half.txt && mark ready && cue never; finish"


def clean(project):
    """Git fails if a running plan writes into a folder that it has emptied."""
    with suppress(subprocess.CalledProcessError):
        project.git("clean", "-xdfq")


def saved_journal(project):
    return project.git("show", f"{REF}:{project.folder.name}/journal.ndjson/000000")


def test_a_paused_plan_resumes_with_its_work_and_what_commands_recorded_meanwhile(project):
    project.write([task("a"), task("b", ["a"])], HALF_THEN_REST, setup="touch made")
    run = project.start()
    project.marked("ready")
    project.cli("stop", cwd=project.worktree("a"))
    assert project.exit_code(run) == 130
    project.cli("ledger", "append", "--type", "observation", "--json", '{"statement": "Mine"}')
    assert "Mine" in saved_journal(project)
    project.cli("answer", "a", "Use plan B")
    project.cli("skip", "b")
    project.write([task("a"), task("b", ["a"]), task("c")], HALF_THEN_REST, setup="touch made")
    project.cli("apply")
    folder = project.folder

    project.git("clean", "-xdfq")
    assert "and swarm.toml from the plan's last checkpoint" in project.cli("status").stderr
    project.git("clean", "-xdfq", ".dwp")
    shutil.rmtree(project.root / "state")
    project.git("gc", "-q", "--prune=now")
    project.cli("run", "--plan", folder)

    landed = project.git("diff", "--name-only", "main", "swarm/demo").split()
    assert landed == ["a.txt", "c.txt", "half.txt"]
    states = [each["state"] for each in project.status()["tasks"]]
    assert states == ["done", "skipped", "done", "done"]
    assert "Use plan B" in project.brief("a", 2)
    assert_valid_records(project)
    project.cli("audit")


def test_a_running_plan_resumes_from_a_checkpoint_that_lacks_a_landing_and_a_lane(project):
    agent = """
    [ $T = a ] && cue go
    if [ $T = b ] && [ ! -e "$S/first" ]; then mark first; cue never; fi
    [ $T = b ] && ps -o stat= -p "$(cat "$S/first")" | grep -qv Z && mark overlap
    finish
    """
    project.write([task("a"), task("b", ["a"])], agent)
    run = project.start()
    project.marked("started-a-1")

    def has_the_lane():
        # The lead itself would first rest, and then save only if the journal had changed.
        save_for_command(Layout(project.folder))
        return "keeper.json" in project.git("ls-tree", "-r", REF)

    project.wait(has_the_lane)
    early = project.git("rev-parse", REF).strip()
    project.cue("go")
    first = project.marked("first")
    # Frozen, so that it is there to be found, and saves nothing newer.
    project.freeze(run)
    project.git("update-ref", REF, early)
    clean(project)

    project.cli("run")
    assert run.poll() is not None and not alive(first)
    assert not (project.shared / "overlap").exists()
    assert (project.landed("a.txt"), project.landed("b.txt")) == ("a\n", "b\n")
    assert [each["task"] for each in project.facts("launch")] == ["T-a", "T-b"]
    project.cli("audit")


def test_a_lead_saves_work_and_records_as_they_change_and_leaves_when_cleaned_away(project):
    project.write([task("a")], HALF_THEN_REST, checkpoint_interval="300ms")
    settings = (project.repo / "swarm.toml").read_text()
    run = project.start()
    project.marked("ready")
    project.cli("answer", "a", "Use plan B")
    project.wait(lambda: "half.txt" in project.git("ls-tree", "refs/swarmlead/demo/work/T-a"))
    project.wait(lambda: "Use plan B" in saved_journal(project))
    clean(project)
    assert project.exit_code(run) == 1
    project.close()
    shutil.rmtree(project.root / "state")
    (project.repo / "swarm.toml").write_text(settings)

    project.cli("run")

    assert project.landed("half.txt") == "half\n" and "Use plan B" in project.brief("a", 2)
