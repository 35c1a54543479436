"""The plan's records survive `git clean -xdf`."""

import os
import shutil
import subprocess
from contextlib import suppress

from ledger import Ledger
from orchestrator.plan.checkpoint import records_ref
from tests.support.swarm import account, alive, assert_valid_records, task
from tests.swarm.test_existing_plans import adopt

REF = records_ref("demo")


def clean(project):
    """Git fails if a running plan writes into a folder that it has emptied."""
    with suppress(subprocess.CalledProcessError):
        project.git("clean", "-xdfq")


def files(project):
    paths = (path for path in project.folder.rglob("*") if path.is_file())
    kept = (path for path in paths if path.suffix != ".lock" and path.name != "beat")
    return {str(path.relative_to(project.folder)): path.read_bytes() for path in kept}


def saved_journal(project, piece=0):
    return project.git("show", f"{REF}:{project.folder.name}/journal.ndjson/{piece:06d}")


def paused(project, **settings):
    agent = "[ $T$A = b1 ] && echo half > b.txt && mark waiting && cue never; echo $T >> $T.txt"
    project.write([task("a"), task("b", ["a"])], agent, **settings)
    run = project.start()
    project.marked("waiting")
    project.cli("stop")
    assert project.exit_code(run) == 130


def test_a_paused_plan_resumes_with_its_settings_and_git_gets_no_secret(project):
    project.commit({".gitattributes": "* text eol=crlf\n"})
    paused(project, accounts=[account("w1", env={"API_TOKEN": "hunter2hunter2"})])
    # More than one piece of the journal, and bytes that a filter would change.
    for number in range(150):
        Ledger(project.folder).observe(f"{number} {'word ' * 380}")
    project.cli("ledger", "append", "--type", "observation", "--json", '{"statement": "Mine"}')
    assert "Mine" in saved_journal(project, 1)
    (project.folder / 'odd "name\\.bin').write_bytes(b"\r\n\0\xff\n")
    project.cli("answer", "b", "Use plan B")
    before, settings = files(project), (project.repo / "swarm.toml").read_text()
    project.git("clean", "-xdfq")

    assert "and swarm.toml from the plan's last checkpoint" in project.cli("status").stderr
    after = files(project)
    assert after.pop("journal.ndjson").startswith(before.pop("journal.ndjson"))
    assert after == before
    assert (project.repo / "swarm.toml").read_text() == settings
    logs = [*project.folder.rglob("*.log"), project.repo / "swarm.toml"]
    assert {path.stat().st_mode & 0o777 for path in logs} == {0o600}
    assert "hunter2" not in project.git("grep", "-a", "-h", "-e", "token", "-e", "hunter2", REF)

    project.git("clean", "-xdfq")
    project.cli("run")
    assert project.landed("b.txt") == "half\nb\n"
    assert "Use plan B" in project.brief("b", 2)
    assert_valid_records(project)
    project.cli("audit")


def test_what_commands_record_while_nobody_leads_survives(project):
    paused(project)
    project.cli("skip", "b")
    project.write([task("a"), task("b", ["a"]), task("c")])
    project.cli("apply")
    folder = project.folder
    project.git("clean", "-xdfq")
    project.cli("run", "--plan", folder)
    assert [each["state"] for each in project.status()["tasks"]] == [
        *("done", "skipped", "done", "done")
    ]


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
    project.wait(lambda: "keeper.json" in project.git("ls-tree", "-r", REF))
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


def test_a_lead_saves_soon_after_a_change_and_leaves_when_it_is_cleaned_away(project):
    project.write([task("a")], "[ $A = 1 ] && cue never; finish")
    run = project.start()
    project.marked("started-a-1")
    project.cli("answer", "a", "Use plan B")
    project.wait(lambda: "Use plan B" in saved_journal(project))
    clean(project)
    assert project.exit_code(run) == 1
    project.cli("run")
    assert "Use plan B" in project.brief("a", 2)


def test_a_plan_whose_folder_and_branch_were_deleted_starts_anew(project):
    project.write([task("a")])
    project.cli("run")
    home = project.home
    project.cli("clean")
    assert not (home / "swarm.toml").exists()
    shutil.rmtree(project.repo / ".dwp")
    project.git("branch", "-D", "swarm/demo")
    assert "restored" not in project.cli("run").stderr
    assert project.home != home and len(project.facts("launch")) == 1


def test_a_plan_of_another_worktree_is_not_restored_here(project):
    paused(project)
    project.git("worktree", "add", "-q", "--detach", other := project.root / "other")
    shutil.copy(project.repo / "swarm.toml", other)
    for _ in range(2):
        assert "not in this checkout" in project.cli("run", cwd=other, code=2).stderr
        project.git("clean", "-xdfq")
    assert not os.path.exists(other / ".dwp")


def test_a_dwp_plan_comes_back(project):
    adopt(project)
    project.cli("run")
    project.git("clean", "-xdfq")
    assert "already done" in project.cli("run").stdout
