"""What a gate finds in its workspace, and what a rejection says of it."""

import pytest

from orchestrator.system.sandbox.kinds import KINDS, why_unusable
from orchestrator.workspace.checks import SetupChanges
from tests.support.swarm import COMMIT
from tests.workspace.repository import TASK


def test_each_gate_starts_from_the_landing_tree(repository):
    repository.commit({".gitignore": "built\n"})
    workspace = repository.for_checks(repository.attempt("echo a > a.txt").commit)
    look = "cat a.txt; ls; git show :a.txt HEAD:a.txt; git status -sb; git config -l"
    undo, first = (
        workspace.remember().restore,
        repository.sh(f"touch built; {look}", workspace.path),
    )
    assert first.startswith("a\n")
    for gate in (
        "echo good > a.txt; git add -u",
        f"echo good > a.txt; git switch -qc fixed; {COMMIT} -am Fixed",
        "echo good > generated.txt; mkdir new; touch new/file; chmod 555 new",
        "git update-index --skip-worktree a.txt; echo good > a.txt; git config status.short true",
        "rm -rf .git a.txt",
    ):
        repository.sh(gate, workspace.path)
        undo()
        assert repository.sh(look, workspace.path) == first, gate


def test_a_gate_cannot_fix_the_tree_for_the_next_one(planned):
    gates = ["echo good > a.txt; git add -u", "grep good a.txt && grep set README.md"]
    planned.begin({"gates": gates}, setup="echo set > README.md")
    planned.attempt("git checkout -q README.md; echo bad > a.txt")
    assert "grep good" in planned.rejection()
    planned.attempt("git checkout -q README.md; echo good > a.txt")
    assert planned.land() == ["a.txt"]


def test_a_rejection_names_the_ignored_file_that_its_gate_missed(planned):
    planned.commit({".gitignore": "a.txt\n"})
    planned.begin()
    planned.attempt("touch a.txt")
    assert "gates do not see what git ignores: a.txt" in planned.rejection()


@pytest.mark.parametrize("kind", ["namespaces", "landlock", "seatbelt"])
def test_a_refused_write_is_named_with_the_line_that_allows_it(planned, kind):
    if problem := why_unusable(kind):
        pytest.skip(problem)
    (planned.root / "home/.cache/mytool").mkdir(parents=True)
    gate = "touch ~/.cache/mytool/index"
    planned.begin({"gates": gate})
    planned.environment.access.sandbox = KINDS[kind]
    reason = planned.rejection()
    assert "~/.cache/mytool/index" in reason and 'sandbox.allow = ["~/.cache/mytool/"]' in reason
    access = planned.access(sandbox={"allow": ["~/.cache/mytool/"]})
    access.sandbox = KINDS[kind]
    assert planned.gate(access, planned.for_checks(), gate) == (0, "")


def test_without_the_sandbox_a_gate_writes_anywhere(repository):
    repository.gate(repository.access(sandbox=False), repository.for_checks(), "touch ~/outside")
    assert (repository.root / "home/outside").exists()


def test_work_that_breaks_setup_is_sent_back(planned):
    planned.commit({"wanted": "a\n", "locked": "a\n"})
    planned.begin(setup="cmp -s wanted locked")
    planned.attempt("echo b >> wanted; touch a.txt")
    assert planned.rejection() == "setup exited with 1 on the merged tree"
    # This is why the next keeper starts the agent, although `setup` fails.
    assert planned.workspaces.has_work(TASK)


def test_gates_controls_and_comparisons_run_in_the_workdir(planned):
    planned.commit({"packages/api/old": "old\n", ".gitignore": "installed\n"})
    fields = {"gates": "test -f installed -a -f new", "compare": {"command": "wc -l < old"}}
    fields |= {"touches": "packages/api", "must_fail_first": True}
    planned.begin(fields, workdir="packages/api", setup="touch installed")
    planned.attempt("touch packages/api/new")
    assert planned.land() == ["packages/api/new"]


def test_what_setup_changes_before_the_gates_is_noted_for_the_lanes(planned):
    planned.begin(setup="echo set > README.md; touch made")
    with planned.slots.taken(TASK, "CHECK") as slot:
        slot.at(planned.workspaces.head())
        with slot.prepared():
            tree = planned.git("rev-parse", "main^{tree}").strip()
            assert SetupChanges(planned.workspaces.source).on(tree) == ["README.md", "made"]
