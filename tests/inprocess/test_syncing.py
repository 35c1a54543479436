"""The base moves while a plan runs, and after it has ended."""

import os

from orchestrator.core import facts
from orchestrator.core.additions import Addition
from orchestrator.plan import amending
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from tests.inprocess.calculator import FILES, adds, test_file
from tests.support.forge import add_remote
from tests.support.swarm import assert_valid_records, task


def once(project, change):
    """Have a teammate make this change while the first lane works."""
    project.meanwhile = lambda launch: launch.number == 1 and change()


def launched(project):
    return [each["task"] for each in project.facts("launch")]


def has_main(project):
    return not project.git("rev-list", "swarm/demo..main")


def test_a_clean_merge_needs_no_agent_and_the_teams_own_changes_are_not_judged(project):
    project.commit({**FILES, "test_old.py": test_file("old", "pass")})

    def teammate():
        project.git("rm", "-q", "test_old.py")
        project.commit({"test_red.py": test_file("red", "assert 0"), "notes": "<<<<<<< x\n"})

    once(project, teammate)
    project.write([{"id": "a", "touches": ["calc.py", "test_a.py"]}], adds("a"))
    project.cli("run")
    assert has_main(project) and launched(project) == ["T-a"]
    assert project.git("log", "-1", "--format=%s", "swarm/demo") == "Merge main into swarm/demo\n"
    assert project.task_status("sync-1")["red_before"] == ["test_red.py::T.test_red"]
    assert project.status()["unapplied_edits"] == []
    assert_valid_records(project)
    project.cli("audit")


def test_a_break_goes_to_a_lane_whose_own_change_is_what_the_reviewer_sees(project):
    project.commit(FILES)
    renamed = {"calc.py": "uno = 1\n", "test_one.py": test_file("one", "assert calc.uno")}
    once(project, lambda: project.commit(renamed))
    test = test_file("two", "import two")
    agent = f"""case $T in
    a) printf 'from calc import one\\n' > two.py; printf '{test}' > test_two.py ;;
    *) sed -i s/one/uno/ two.py ;;
    esac"""
    review = f'cp "$SWARMLEAD_DIFF" {project.shared}/diff; echo REVIEW: clean'
    project.write([{"id": "a", "touches": ["two.py", "test_two.py"]}], agent, review=review)
    project.cli("run")
    assert launched(project) == ["T-a", "T-sync-1"] and has_main(project)
    assert "test_two" in project.brief("sync-1") and "uno" in project.landed("two.py")
    for shown in ((project.shared / "diff").read_text(), project.cli("diff", "sync-1").stdout):
        assert "+from calc import uno" in shown and "calc.py" not in shown


def test_a_conflict_goes_to_a_lane_until_no_marker_is_left(project):
    once(project, lambda: project.commit({"a.txt": "theirs\n"}))
    agent = 'case $T$A in a1) finish ;; sync-12) printf "a\\ntheirs\\n" > a.txt ;; esac'
    project.write([task("a")], agent)
    project.cli("run")
    assert "conflicts in a.txt" in project.brief("sync-1")
    assert "markers are left in a.txt" in project.brief("sync-1", 2)
    assert project.landed("a.txt") == "a\ntheirs\n" and has_main(project)


def test_sync_checks_a_finished_plan_again_and_starts_no_agent(project):
    project.write([task("a", gates="test -f a.txt && test -f README.md")])
    project.cli("run")
    assert "has all of main" in project.cli("sync").stdout
    project.commit({"b.txt": ""})
    assert "T-sync-1 has landed" in project.cli("sync").stdout
    assert has_main(project) and project.status()["state"] == "done"
    project.git("rm", "-q", "README.md")
    project.commit({"c.txt": ""})
    said = project.cli("sync", code=3).stdout
    assert "breaks a gate of T-a" in said and "T-sync-2 goes to an agent" in said
    assert launched(project) == ["T-a"] and not has_main(project)


def test_a_base_that_is_a_tag_stays_put(project):
    project.git("tag", "v1")
    once(project, lambda: project.commit({"b.txt": ""}))
    project.write([task("a")], base="v1")
    project.cli("run")
    assert "is no branch" in project.cli("sync").stdout and not has_main(project)


def test_a_plan_that_pushes_follows_the_remote_and_moves_no_ref_of_the_developers(project):
    remote = add_remote(project)
    os.environ.update(project.env)
    developers = ("for-each-ref", "refs/heads/main", "refs/remotes/origin/main", "refs/tags")
    before = []

    def meanwhile():
        project.commit({"private.txt": "not pushed"})
        theirs = project.git("commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}", cwd=remote)
        for ref in ("heads/main", "tags/theirs"):
            project.git("update-ref", f"refs/{ref}", theirs.strip(), cwd=remote)
        before.append(project.git(*developers))

    once(project, meanwhile)
    project.write([task("a")], finish={"push": True})
    project.cli("run")
    assert not project.git("rev-list", "swarm/demo..main", cwd=remote)
    assert "private.txt" not in project.git("ls-tree", "swarm/demo", cwd=remote)
    assert [project.git(*developers)] == before


def test_new_tasks_after_a_squash_start_from_the_base_as_it_is_now(project):
    project.write([task("a")])
    project.cli("run")
    project.git("merge", "-q", "--squash", "swarm/demo")
    project.git("commit", "-qm", "All of the plan")
    project.git("branch", "-qD", "swarm/demo")
    project.commit({"a.txt": "changed since\n"})
    assert "main has all of the plan's work" in project.cli("sync").stdout
    project.write([task("a"), task("b")], "cp a.txt b.txt")
    project.cli("apply")
    project.cli("run")
    assert launched(project) == ["T-a", "T-b"] and project.landed("b.txt") == "changed since\n"
    assert project.git("diff", "--name-only", "main...swarm/demo") == "b.txt\n"


def test_a_broken_base_starts_no_agent_and_an_answer_gets_the_merge_to_mend(project):
    project.commit({"lint.sh": "true\n"})
    once(project, lambda: project.commit({"lint.sh": "false\n", "theirs.txt": ""}))
    agent = "if [ $T = a ]; then finish; else test -f theirs.txt && echo true > lint.sh; fi"
    project.write([task("a", gates="sh lint.sh")], agent, review="echo REVIEW: clean")
    assert "fails where the merge comes from" in project.cli("run", code=3).stdout
    project.commit({"more.txt": ""})
    assert "T-sync-2 needs you" in project.cli("run", code=3).stdout
    assert project.task_status("sync-1")["state"] == "skipped" and launched(project) == ["T-a"]
    project.record(facts.Answer(task="T-sync-2", text="Mend it here."))
    project.cli("run")
    assert project.git("diff", "--name-only", "main", "swarm/demo") == "a.txt\nlint.sh\n"


def test_commits_that_were_taken_off_the_base_do_not_come_back_unasked(project):
    once(project, lambda: project.commit({"oops.txt": ""}))
    project.write([task("a")])
    project.cli("run")
    oops = project.git("rev-parse", "--short", "main").strip()
    project.git("reset", "-q", "--hard", "main^")
    assert f"no longer has {oops}" in project.cli("sync", code=3).stdout
    project.cli("retry", "sync-2")
    project.cli("run")
    assert project.git("diff", "--name-only", "main", "swarm/demo") == "a.txt\n"
    assert "has all of main" in project.cli("sync").stdout


def test_a_merge_that_turns_the_plans_tests_off_does_not_land(project):
    project.commit(FILES)
    project.write([{"id": "a", "touches": ["calc.py", "test_a.py"]}], adds("a"))
    project.cli("run")
    project.commit({"Makefile": "test:\n\tpython -m unittest test_one\n"})
    assert "no longer run: test_a.py::T.test_a" in project.cli("sync", code=3).stdout


def test_an_amendment_that_has_changed_the_contract_is_finished_whatever_came_since(project):
    project.write([task("a")])
    project.record()
    records = PlanRecords(Layout(project.folder))
    sync = Addition(id="T-sync", origin="sync", title="Merge", brief="Merge the base.")
    first, second = (facts.Requested(letter=name, kind="add", addition=sync) for name in "12")
    blocked = facts.Blocked(task="T-sync-1", escalation="C4", needs="the base is broken")
    project.record(first, amending.carry_out(records, first), blocked, second)
    # Its lead dies before it can record this.
    begun = amending.carry_out(records, second)
    project.record(facts.Retry(task="T-sync-1"))
    assert amending.carry_out(records, second) == begun
    assert (begun.added.id, begun.skipped) == ("T-sync-2", ("T-sync-1",))
