"""What a supervisor needs in order to run a plan that somebody else wrote."""

import codecs
import subprocess

import pytest

from tests.ledger.plans import INVARIANT, Plan, task


def summary(needs):
    return [(need.kind, need.task, need.blocks) for need in needs]


def test_an_ordinary_plan_needs_nothing(plan):
    assert (plan.ledger.needs(), plan.ledger.holds()) == ([], [])


def test_each_need_comes_with_a_command_that_meets_it(make_plan):
    plan = make_plan(
        task("a"),
        task("b", gate_intent=[]),
        criteria={"AC-a": {"accepted_evidence": ["asserted"]}},
        grants=["gate_command_exec", "fs_write_repo_scope"],
        checkpoints=["Ask before T-b publishes"],
        invariants=[INVARIANT],
    )
    assert summary(plan.ledger.needs()) == [
        ("grant", None, "start"),
        ("consent", "T-b", "start"),
        ("invariant", None, "completion"),
        ("signoff", "T-a", "completion"),
    ]
    for name in ("T-a", "T-b"):
        plan.ledger.start(name)
    for need in plan.ledger.needs():
        plan.give(need, "--human-note", plan.human_note())
    assert plan.ledger.needs() == []
    plan.ledger.complete("T-b")
    assert [plan.ledger.status(name) for name in ("T-a", "T-b")] == ["completed"] * 2


@pytest.mark.parametrize("amended", [False, True])
def test_a_missing_approval_comes_with_its_command(plan, amended):
    if amended:
        plan.amend(lambda draft: draft.update(title="Amended"))
    plan.journal.unlink()
    (hold,) = plan.ledger.holds()
    plan.give(hold, "--human-note", plan.human_note())
    assert plan.ledger.holds() == []


def test_a_checkpoint_holds_the_plans_end_until_a_person_ties_or_passes_it(make_plan):
    plan = make_plan(checkpoints=["Ask before the release"])
    plan.ledger.observe("CONSENT: Ask before the release")
    assert summary(plan.ledger.needs()) == [("consent", "T-b", "completion")]
    plan.ledger.consent(1, authority="Ada", before=["T-b"])
    assert summary(plan.ledger.needs()) == [("consent", "T-b", "start")]
    plan.ledger.consent(1, authority="Ada")
    assert plan.ledger.needs() == []


def test_a_critical_review_holds_dispatch(plan):
    plan.ledger.observe("REVIEW: critical: a key is logged")
    (hold,) = plan.ledger.holds()
    assert "a key is logged" in hold.reason
    plan.give(hold)
    assert plan.ledger.holds() == []


def test_a_command_is_quoted_for_a_shell_and_a_reason_for_a_terminal(tmp_path, install):
    plan = Plan(tmp_path / "it's $(here) `now`", checkpoints=["Ask\x1b[2J\nfirst"])
    install("swarmlead", 'printf %s "$3"')
    (need,) = plan.ledger.needs()
    assert subprocess.check_output(["sh", "-c", need.command], text=True) == str(plan.folder)
    assert need.reason.isprintable()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("2.task_x.md", "# One\n\n**Task ID:** `T-a`"), ("1.task_y.md", "# Two\nID: T-b")),
        (("2.task_x.md", "# T-a: one"), ("1.task_y.md", "# T-b: two")),
        (("2.task_a.md", "# One"), ("1.task_b.md", "# Two")),
        (("2.task_x.md", "# Task 2: Make a"), ("1.task_y.md", "# Task 1: Make b")),
        (("2.task_x.md", "# One\nCloses AC-a."), ("1.task_y.md", "# Two\nCloses AC-b.")),
        (("1.task_x.md", "# One"), ("2.task_y.md", "# Two")),
    ],
    ids=["id line", "heading", "file name", "title", "criterion", "order"],
)
def test_task_text_comes_from_the_task_files(plan, first, second):
    for name, text in (first, second):
        (plan.folder / name).write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    assert plan.ledger.task_texts() == {"T-a": first[1], "T-b": second[1]}


def test_task_text_comes_from_the_sections_of_a_single_readme(plan):
    first = "## Task 1: Begin\n\n```sh\n## Task 2: only a comment\n```\n\n### Notes\n\nSome."
    second = "## Task 2: End\n\nThe rest."
    (plan.folder / "README.md").write_text(f"# Plan\n\n{first}\n\n{second}\n\n## Appendix\n")
    assert plan.ledger.task_texts() == {"T-a": first, "T-b": second}


def test_task_text_is_never_guessed(plan):
    for number in (1, 2, 3):
        (plan.folder / f"{number}.task_step.md").write_text("# A step")
    assert plan.ledger.task_texts() == {}
