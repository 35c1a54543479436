"""Finding tasks' work on a branch of landing commits that git has rewritten."""

from types import SimpleNamespace

import pytest

from orchestrator.core import facts
from orchestrator.core.commands import Survey, Work
from orchestrator.plan.survey import Surveyor
from orchestrator.system.git import Git
from tests.support.swarm import Project

LINES = [f"line {number}\n" for number in range(30)]


class Branch:
    def __init__(self, project):
        self.project, self.git, self.intents = project, project.git, []
        project.commit({"shared.txt": "".join(LINES), "old.txt": "Old.\n"})
        self.base = self.head()
        self.git("switch", "-qc", "swarm/demo")
        layout = SimpleNamespace(base=self.base, branch="swarm/demo", host=None)
        records = SimpleNamespace(layout=layout, history=lambda after=0: self.intents[after:])
        self.surveyor = Surveyor(records, Git(project.repo))

    def head(self):
        return self.git("rev-parse", "HEAD").strip()

    def edit(self, old, new, name="shared.txt"):
        path = self.project.repo / name
        path.write_text(path.read_text().replace(f"{old}\n", f"{new}\n") if old else new)
        self.git("add", name)

    def land(self, task):
        self.git("commit", "-qm", f"A change\n\nTask: {task}\nAgent: local@w1")
        self.intents.append(facts.Intent(task=task, commit=self.head(), contract="", gates=()))
        return self.head()

    def squash(self):
        self.git("reset", "-q", "--soft", self.base)
        self.git("commit", "-qm", "All of it")

    def survey(self):
        works = tuple(Work(each.task, (each.commit,)) for each in self.intents)
        return self.surveyor.survey(Survey(works, None, is_last=False))

    def missing(self):
        return [work.task for work in self.survey().missing]


@pytest.fixture
def branch(tmp_path):
    return Branch(Project(tmp_path))


def test_landings_alone_leave_nothing_unchecked_even_if_one_undoes_another(branch):
    branch.edit(None, "New.\n", "new.txt"), branch.land("T-a")
    assert (branch.missing(), branch.survey().unchecked) == ([], ())
    branch.git("rm", "-q", "new.txt", "old.txt"), branch.land("T-b")
    assert (branch.missing(), branch.survey().unchecked) == ([], ())
    branch.git("commit", "-q", "--allow-empty", "-m", "Mine")
    assert (branch.missing(), branch.survey().unchecked) == ([], (branch.head(),))
    branch.squash()
    assert branch.missing() == []


def test_a_later_landing_in_the_same_file_does_not_hide_a_loss(branch):
    branch.edit("line 2", "of a"), branch.land("T-a")
    assert branch.missing() == []
    branch.git("reset", "-q", "--hard", branch.base)
    branch.edit("line 20", "of b"), branch.land("T-b")
    assert branch.missing() == ["T-a"]


def test_a_squash_that_leaves_one_task_out_loses_only_that(branch):
    branch.edit("line 2", "of a"), branch.land("T-a")
    branch.edit("line 20", "of b"), branch.land("T-b")
    branch.edit("of a", "of c"), branch.land("T-c")
    branch.edit("of b", "line 20"), branch.edit("line 9", "mine"), branch.squash()
    assert branch.missing() == ["T-b"]


def test_an_amendment_may_edit_the_work_but_not_remove_it(branch):
    branch.edit("line 2", "of a"), branch.land("T-a")
    branch.edit("of a", "better"), branch.git("commit", "-q", "--amend", "--no-edit")
    assert (branch.missing(), branch.survey().unchecked) == ([], (branch.head(),))
    branch.edit("better", "line 2"), branch.edit(None, "Mine.\n", "mine.txt")
    branch.git("commit", "-q", "--amend", "--no-edit")
    assert branch.missing() == ["T-a"]


def test_a_revert_is_found_under_later_work_on_its_file(branch):
    branch.edit("line 2", "of a")
    a = branch.land("T-a")
    branch.edit("line 20", "of b"), branch.land("T-b")
    branch.git("revert", "--no-edit", a)
    assert branch.missing() == ["T-a"]
    branch.git("revert", "--no-edit", "HEAD")
    assert branch.missing() == []


def test_work_whose_commit_git_has_pruned_is_missing_and_no_error(branch):
    branch.edit("line 2", "of a"), branch.land("T-a")
    assert branch.missing() == []
    branch.git("reset", "-q", "--hard", branch.base)
    branch.git("reflog", "expire", "--expire=now", "--all"), branch.git("gc", "-q", "--prune=now")
    assert branch.missing() == ["T-a"]
