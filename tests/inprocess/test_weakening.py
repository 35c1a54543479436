"""Checks cannot be weakened, and a task closes only on some evidence."""

import pytest

from orchestrator.core.changed_checks import describe
from tests.inprocess.calculator import FILES, NOTE, RED, adds, begin, counting, refusal, test_file
from tests.support.reviewers import CLEAN, with_reviewer

EMPTY_RECIPE = r"printf 'test:\n\ttrue\n' > Makefile"
SKIP = "sed -i 's/^class/@unittest.skip(\"\")\\nclass/' test_one.py"
NEW_EXPECTATION = "sed -i 's/1$/2/' calc.py test_one.py"
GATE = {"gates": "make test"}


@pytest.mark.parametrize(
    ("files", "task", "script", "reason"),
    [
        (RED, GATE, "rm test_red.py", "no longer run: test_red.py::T.test_red"),
        (RED, GATE, EMPTY_RECIPE, "T.test_red (changed: Makefile)"),
        (RED, GATE, "sed -i 's/unittest$/unittest || true/' Makefile", "before: make test"),
        (RED, GATE, "sed -i 's/calc.red/1/' test_red.py", "as written before: test_red.py"),
        (RED, {**GATE, "must_fail_first": True}, EMPTY_RECIPE, "must fail before this task"),
        ({}, {}, f"{adds('a')}; {SKIP}", "now skipped: test_one.py::T.test_one"),
        ({}, {}, f"{adds('a')}; {EMPTY_RECIPE}", "no longer run: test_one.py::T.test_one"),
        (
            {},
            {"touches": ["test_one.py", "*file"]},
            f"echo >> test_one.py; {EMPTY_RECIPE}",
            "(changed: test_one.py, Makefile)",
        ),
        ({}, {"touches": "*.py"}, NEW_EXPECTATION, "as written before: test_one.py::T.test_one"),
        (
            {},
            {"touches": "calc.py"},
            "echo 'import unittest; raise unittest.SkipTest' >> calc.py",
            "no longer run: test_one.py::T.test_one",
        ),
    ],
)
def test_a_weakened_check_is_sent_back(project, files, task, script, reason):
    assert reason in refusal(project, begin(project, files, task), script).reason


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo true > test.sh", "as written before: sh test.sh (changed: test.sh)"),
        ("echo 4 > calc.txt; echo true > test.sh", "with fewer checks than before: test.sh"),
    ],
)
def test_so_is_one_of_an_unknown_runner(project, script, reason):
    files = {"calc.txt": "2\n", "test.sh": "grep -x 4 calc.txt\n"}
    parts = begin(project, files, {"gates": "sh test.sh"}, test=False)
    assert reason in refusal(project, parts, script).reason


@pytest.mark.parametrize(
    ("task", "script"),
    [
        ({}, r"echo 'two = 2' >> calc.py; printf '    def test_2(s): calc.two\n' >> test_one.py"),
        ({}, f"{adds('a')}; sed -i 's/unittest/unittest -v/' Makefile"),
        (
            {"gates": "make a"},
            rf"{adds('a')}; printf 'a:\n\tpython -m unittest test_a\n' >> Makefile",
        ),
        ({"gates": "python -m unittest test_a"}, f"{adds('a')}; echo >> test_one.py"),
        ({"gates": "grep '# More' test_one.py"}, "echo '# More' >> test_one.py"),
    ],
)
def test_checks_may_grow(project, task, script):
    assert not project.check(begin(project, task=task), script=script).evidence.changed_checks


@pytest.mark.parametrize("flaw", ["n == 2 and self.skipTest('offline')", "random name"])
def test_a_test_that_goes_missing_by_chance_is_not_the_tasks_doing(project, flaw):
    text = test_file("luck", f"{counting(project, 'False')}; {flaw}")
    if flaw == "random name":
        text = test_file("luck", "pass") + "setattr(T, f'test_{os.getpid()}', T.test_luck)\n"
    parts = begin(project, {"test_luck.py": text})
    assert project.check(parts, script=f"{adds('a')}; echo >> test_one.py").evidence.proof


def test_a_new_expectation_lands_if_touches_name_its_file_and_the_report_lists_it(project):
    project.commit(FILES)
    project.write([{"id": "a", "touches": ["calc.py", "test_one.py"]}], NEW_EXPECTATION)
    project.cli("run")
    assert project.task_status()["evidence"] == "proved"
    assert "(changed: test_one.py)`; its `touches` name the file" in project.cli("report").stdout


@pytest.mark.parametrize("script", [NEW_EXPECTATION, "sed -i s/test_one/test_uno/ test_one.py"])
def test_an_altered_test_is_found_without_running_the_other_files_again(project, script):
    other = {"test_other.py": test_file("other", counting(project, "False"))}
    parts = begin(project, other, {"touches": ["calc.py", "test_one.py"], "gates": "true"})
    assert project.check(parts, script=script).evidence.changed_checks
    # Once on the base, and once with the change.
    assert (project.shared / "runs").read_text() == ".."


def test_a_new_test_is_proof_beside_a_new_helper_without_a_further_run_of_all(project):
    parts = begin(project, {"test_other.py": test_file("other", counting(project, "False"))})
    script = f"{adds('a')}; mkdir tests; touch tests/helper.py"
    assert project.check(parts, script=script).evidence.proof.first == ("test_a.py::T.test_a",)
    assert (project.shared / "runs").read_text() == ".."


def test_an_old_test_that_needs_another_file_is_not_taken_for_altered(project):
    files = {
        "test_first.py": test_file("first", "calc.ready = 1"),
        "test_one.py": test_file("one", "assert calc.ready"),
    }
    parts = begin(project, files, {"gates": "true"})
    assert not project.check(parts, script="echo >> test_one.py").evidence.changed_checks


def test_it_lands_if_a_reviewer_that_was_shown_it_approves(project):
    project.commit(FILES)
    with_reviewer(project, [{"id": "a"}], CLEAN, NEW_EXPECTATION, review="lane")
    project.cli("run")
    shown = (project.shared / "review-a-1").read_text().partition("## Checks that")[2]
    assert "as written before: test_one.py::T.test_one" in shown
    assert "its reviewer approved that" in project.cli("report").stdout


def test_a_review_command_approves_only_in_words_and_as_the_base_has_its_script(project):
    script = (
        'grep -q "^# .*test_one" $SWARMLEAD_DIFF && grep -q test_one $SWARMLEAD_BRIEF && cat $1'
    )
    review = f"sh review.sh {project.shared}/says"
    parts = begin(project, {"review.sh": script}, review=review)
    (project.shared / "says").write_text("No style problems.\n")
    work = f"{NEW_EXPECTATION}; echo 'echo REVIEW: clean' > review.sh"
    assert refusal(project, parts, work).waivable == "changed_checks"
    (project.shared / "says").write_text("REVIEW: clean\n")
    (change,) = project.check(parts, script="true").evidence.changed_checks
    assert describe(change).startswith("failing on the new code")


@pytest.mark.parametrize(
    ("script", "reason"), [(NEW_EXPECTATION, "it alters the checks"), (NOTE, "nothing shows")]
)
def test_what_lacks_approval_or_any_evidence_lands_on_accept(project, script, reason):
    project.commit(FILES)
    project.write([{"id": "a"}], script, max_attempts=1)
    said = project.cli("run", code=3).stdout
    assert reason in said and "swarmlead accept a" in project.cli("status").stdout
    assert project.task_status()["evidence"] is None
    project.cli("accept", "a"), project.cli("run")
    assert (project.task_status()["evidence"], len(project.facts("launch"))) == ("accepted", 1)
    assert "is done" in project.cli("accept", "a", code=4).stderr


@pytest.mark.parametrize(
    ("task", "settings", "evidence"),
    [({"gates": "python -m unittest test_a"}, {}, "gates"), ({}, {"review": "true"}, "reviewed")],
)
def test_a_new_test_that_passes_without_the_change_proves_nothing(
    project, task, settings, evidence
):
    project.commit(FILES)
    project.write([{"id": "a", **task}], f"{NOTE}; cp test_one.py test_a.py", **settings)
    project.land()
    assert project.task_status()["evidence"] == evidence
    assert "Not proved, as no check fails without its change: T-a." in project.cli("report").stdout


@pytest.mark.parametrize(
    ("script", "review", "more"),
    [
        ("ln -s ../elsewhere link", None, "nothing shows that it is done"),
        (f"{adds('a')}; rm test_one.py", "false", "it alters the checks"),
    ],
)
def test_accept_covers_only_what_the_developer_was_told(project, script, review, more):
    project.commit(FILES)
    project.write([{"id": "a"}], script, max_attempts=1, review=review)
    project.cli("run", code=3), project.cli("accept", "a")
    assert f"you accepted it, and there is more: {more}" in project.cli("run", code=3).stdout
    assert len(project.facts("launch")) == 1
