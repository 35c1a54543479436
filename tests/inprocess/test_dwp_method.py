"""A plan that DWP wrote is run as DWP's method has it: with its folder, and with few stops."""

import json

import pytest

from ledger import allocate_plan, materialize, set_host_ability
from tests.ledger import plans
from tests.support.dwp_verifier import verify
from tests.support.existing_plans import adopt, point_at
from tests.support.swarm import assert_valid_records, task

FOLDER = ".dwp/plans/PLAN_001_by_hand"
RESULTS = f"{FOLDER}/analysis_results"
FINAL = plans.task("final-review", needs=["a"], title="Final Review", gate_intent=[])
HOLDS = 'swarmlead notify lead "INV-api: pass"'
README = """\
# Plan: make a\r
## Global Guidelines\r
- Never use tabs.\r
## Tasks\r
- [ ] Task 1: Make a\r
- [ ] **Task 2:** Final Review\r
- [ ] Task 12: Not in the contract\r
Plan Status: 0/2 completed\r
"""


def example(project, generation=7, agent=f"[ $T != a ] || finish; {HOLDS}", **settings):
    """It has the shape of DWP's worked example, down to a criterion that no task has."""
    folder = allocate_plan(project.repo, "by_hand")
    terms = {"invariants": [plans.INVARIANT], "checkpoints": ["GO before the release commit"]}
    contract = plans.contract(
        folder.name,
        [plans.task("a"), FINAL],
        generation=generation,
        grants=plans.GRANTS[:3],
        **terms,
    )
    read = {"id": "AC-read", "statement": "Someone read it.", "observable_check": "A sign-off."}
    contract["acceptance"]["criteria"].append(read | {"accepted_evidence": ["asserted"]})
    (folder / "README.md").write_bytes(README.encode())
    log = "## 9. Completion & Log (filled by the agent)\n\nStatus: pending\n"
    (folder / "1.task_a.md").write_text(f"# Task 1: Make a\n\nWrite a.txt.\n\n{log}")
    (folder / "2.task_final_review.md").write_text("# Task 2: Final Review\n")
    point_at(project, folder, agent, **settings)
    return materialize(folder, contract)


@pytest.mark.parametrize("generation", [7, 8])
def test_the_example_stops_once_at_its_checkpoint_and_passes_the_verifier(project, generation):
    ledger = example(project, generation)
    _, _, needs = project.cli("check").stdout.partition("These will need you:")
    assert "consent checkpoint 1" in needs and "INV-api" not in needs and "sign-off" not in needs
    assert "GO before the release commit" in project.cli("run", code=3).stdout
    assert [each["state"] for each in project.status()["tasks"]] == ["done", "blocked"]
    project.give("T-final-review")
    project.cli("run")
    assert len([each for each in project.facts("waiting") if each["for_developer"]]) == 1
    assert len(project.facts("launch")) == 2 and not project.facts("blocked")
    assert verify(ledger.folder) == ([], [], True)
    evaluations = [e for e in ledger.events() if e.get("statement") == "INV-api: pass"]
    assert [each["actor"] for each in evaluations] == [
        {"kind": "agent", "identity": "local@w1"}
    ] * 2
    ticked = README.replace("[ ] Task 1:", "[x] Task 1:").replace("[ ] **", "[x] **")
    assert (ledger.folder / "README.md").read_bytes().decode() == ticked.replace("0/2", "2/2")
    for words in ("Never use tabs.", "1: GO before the release commit", '"<id>: pass"'):
        assert words in project.brief("a")
    assert "No independent review" in (project.repo / RESULTS / "SECURITY_REVIEW.md").read_text()
    assert ledger.generation.number == generation
    project.cli("audit")
    assert_valid_records(project)


def test_a_reviewer_evaluates_the_invariants_of_which_the_agent_says_nothing(project):
    reviews = 'cp "$S/brief-$T-$A" "$S/review"; swarmlead notify lead "REVIEW: clean"'
    agent = f"if [ $SWARMLEAD_ROLE = work ]; then finish; else {reviews}; fi"
    ledger = adopt(
        project, [plans.task("a")], agent, {"review": "lane"}, invariants=[plans.INVARIANT]
    )
    project.cli("run")
    assert "The public API does not change." in (project.shared / "review").read_text()
    [evaluation] = (e for e in ledger.events() if e.get("statement") == "INV-api: pass")
    assert evaluation["actor"]["identity"] == "reviewer"


def test_work_that_breaks_an_invariant_does_not_land_and_is_the_blocker_of_a_v8_plan(project):
    breaks = 'swarmlead notify lead "INV-api: fail: a name is gone"'
    agent = f"finish; if [ $T$A = a1 ]; then {breaks}; else {HOLDS}; fi"
    tasks = [plans.task("a"), plans.task("b")]
    ledger = adopt(project, tasks, agent, generation=8, invariants=[plans.INVARIANT])
    project.cli("run", code=3)
    assert [each["state"] for each in project.status()["tasks"]] == ["blocked", "done"]
    blocker = json.loads((ledger.folder / "state.json").read_text())["blocker"]
    assert (blocker["task"], blocker["class"]) == ("T-a", "C4")
    assert "a name is gone" in blocker["reason"]
    project.cli("answer", "a", "Keep the name.")
    assert ledger.blocker() is None
    project.cli("run")
    assert verify(ledger.folder) == ([], ["the last task is the Final Review"], True)
    assert_valid_records(project)


def test_a_blocker_that_dwp_raised_holds_its_task(project):
    ledger = adopt(project, [plans.task("a")], generation=8)
    ledger.block("T-a", reason="The key is missing.", needs="a key", escalation="C2")
    assert "The key is missing." in project.cli("run", code=3).stdout
    assert not project.facts("launch") and ledger.blocker()


def test_results_reach_the_real_folder_their_gates_and_the_later_tasks(project):
    def research(name, check, **more):
        return plans.task(name, check, touched_surface=[f"{RESULTS}/{name}.md"], **more)

    tasks = [
        research("a", f"grep -q found {RESULTS}/a.md"),
        research("b", f"test -f {RESULTS}/b.md"),
        research("c", f"grep -q found {RESULTS}/c.md", needs=["a", "b"]),
    ]
    agent = f"""cd {RESULTS}; echo "- $T" >> skills.md; printf '\\0%s' $T > $T.bin
    case $T$A in a1) echo nothing > a.md;; c1) cp a.md c.md;; *) echo found > $T.md;; esac
    echo forged >> ../README.md; mkdir -p handoff; echo forged > handoff/packet.json"""
    folder = adopt(project, tasks, agent).folder
    (results := project.repo / RESULTS).mkdir()
    (results / "skills.md").write_text("# Skills\n")
    project.cli("run")
    assert (results / "c.md").read_text() == "found\n"
    assert (results / "b.bin").read_bytes() == b"\0b"
    assert sorted((results / "skills.md").read_text().splitlines()) == [
        *("# Skills", "- a", "- a", "- b", "- c")
    ]
    assert "forged" not in (folder / "README.md").read_text()
    assert not (results / "handoff/packet.json").exists()
    assert project.git("rev-parse", "swarm/demo") == project.git("rev-parse", "main")
    assert not any(each.get("kept") for each in project.facts("landed"))


def test_only_the_log_of_a_tasks_own_file_is_taken_and_nothing_of_the_folder_lands(project):
    edit = f"sed -i 's/pending/completed/; s/Write/Skip/' {FOLDER}/1.task_a.md"
    ledger = example(project, agent=f"[ $T != a ] || {{ finish; {edit}; git add -Af; }}; {HOLDS}")
    project.cli("run", code=3)
    text = (ledger.folder / "1.task_a.md").read_text()
    assert "Write a.txt." in text and "Status: completed" in text
    assert project.git("diff", "--name-only", "main", "swarm/demo") == "a.txt\n"


@pytest.mark.parametrize(
    ("agent", "why"),
    [
        (f"echo true > {RESULTS}/check.sh", "which a gate uses"),
        (f"finish; ln -s /etc/hostname {RESULTS}/link.md", "only plain files"),
    ],
)
def test_a_result_is_no_way_past_a_gate_or_out_of_the_folder(project, agent, why):
    adopt(
        project,
        [plans.task("a", f"test x && timeout 9 sh {RESULTS}/check.sh")],
        agent,
        {"max_attempts": 1},
    )
    (results := project.repo / RESULTS).mkdir()
    (results / "check.sh").write_text("test -f a.txt\n")
    assert why in project.cli("run", code=3).stdout
    assert (results / "check.sh").read_text() == "test -f a.txt\n"


def test_a_final_review_that_reports_a_critical_finding_goes_back(project):
    says = '[ $A = 1 ] && echo "Open critical finding" || echo "No unresolved critical finding."'
    agent = f"if [ $T = a ]; then finish; else ({says}) > {RESULTS}/SECURITY_REVIEW.md; fi"
    ledger = adopt(project, [plans.task("a"), FINAL], agent, {"review": "echo REVIEW: clean"})
    project.cli("run")
    assert "leaves a critical finding open" in project.brief("final-review", 2)
    text = (project.repo / RESULTS / "SECURITY_REVIEW.md").read_text()
    assert text.startswith("No unresolved critical") and "The review command has reviewed" in text
    assert verify(ledger.folder) == ([], [], True)


def test_a_final_review_without_gates_needs_those_of_the_other_tasks_to_pass(project):
    tasks = [plans.task("a", f"test -f a.txt -a ! -e {project.shared}/broken"), FINAL]
    agent = "if [ $T = a ]; then finish; else mark broken; fi"
    adopt(project, tasks, agent, {"max_attempts": 1})
    assert "a gate of T-a fails on the finished branch" in project.cli("run", code=3).stdout


@pytest.mark.parametrize("review", [False, "echo REVIEW: clean"])
def test_another_task_without_gates_needs_a_review_or_a_person(project, review):
    ledger = adopt(
        project, [plans.task("a", gate_intent=[]), plans.task("b")], "finish", {"review": review}
    )
    if not review:
        assert "needs a sign-off" in project.cli("run", code=3).stdout
        project.give("T-a")
    project.cli("run")
    assert ledger.status("T-a") == "completed"


def test_where_subagents_are_off_nothing_is_delegated(project):
    set_host_ability(project.repo, "subagents", False)
    project.write([task("a"), task("b")])
    assert "subagents are off" in project.cli("check").stdout
    project.cli("run")
    assert [each["delegated"] for each in project.facts("launch")] == [False, False]
    assert not project.events("delegation") and not project.events("refusal")


def test_what_the_developer_edits_in_a_result_outlasts_a_wait_and_a_reopening(project):
    tasks = [plans.task("a", f"test -f {RESULTS}/a.md", touched_surface=[RESULTS])]
    agent = f"echo attempt $A >> {RESULTS}/a.md"
    adopt(project, tasks, agent, checkpoints=["GO before the release"])
    project.cli("run", code=3)
    (result := project.repo / RESULTS / "a.md").write_text("corrected\n")
    project.give("T-a")
    project.cli("run")
    assert result.read_text() == "corrected\n"
    project.cli("reopen", "a", "Add more.")
    project.cli("run")
    assert result.read_text() == "corrected\nattempt 2\n"


def test_in_a_plan_that_git_tracks_each_task_keeps_what_the_others_wrote(project):
    agent = f'finish; sed -i "s/^$T:/$T: done/" {FOLDER}/PROGRESS.md'
    progress = adopt(project, agent=agent).folder / "PROGRESS.md"
    project.commit({f"{FOLDER}/PROGRESS.md": "a:\n\n\n\n\nb:\n"})
    project.cli("run")
    assert progress.read_text() == "a: done\n\n\n\n\nb: done\n"
    assert project.git("diff", "--name-only", "main", "swarm/demo").split() == ["a.txt", "b.txt"]


def test_a_note_is_not_the_change_that_a_task_owes(project):
    adopt(project, [plans.task("a", "test 1")], f"echo x > {RESULTS}/note.md", {"max_attempts": 1})
    assert "it changed nothing" in project.cli("run", code=3).stdout


def test_work_that_is_sent_back_gets_another_final_review(project):
    agent = "[ $T != a ] || echo attempt $A >> a.txt"
    settings = {"review": f"cp $SWARMLEAD_DIFF {project.shared}/$SWARMLEAD_TASK"}
    ledger = adopt(project, [plans.task("a"), FINAL | {"prerequisites": []}], agent, settings)
    project.cli("run")
    project.cli("reopen", "a", "Add more.")
    project.cli("run")
    assert "+attempt 1\n+attempt 2" in (project.shared / "T-final-review").read_text()
    point_at(project, ledger.folder, agent, max_attempts=5, **settings)
    project.cli("apply")
    assert ledger.contract["revision"] == 1


def test_nothing_is_delivered_while_a_checkpoint_is_open(project):
    tasks, settings = [plans.task("a"), plans.task("b")], {"finish": {"tag": "v1"}, "review": False}
    adopt(project, tasks, settings=settings, checkpoints=["Ask before T-b"])
    project.cli("run", code=3)
    project.cli("skip", "b")
    assert "consent checkpoint 1 is open" in project.cli("run", code=3).stdout
    assert not project.git("tag")
