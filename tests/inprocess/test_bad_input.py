"""Mistakes get exit 2, their place and their fix, and create nothing."""

import json
import shutil

import pytest

from tests.support.swarm import task

HEAD = 'name = "demo"\n[agents.local]\ncommand = ["true"]\n'
ACCOUNT = '[[accounts]]\nagent = "local"\n'


def a_task(name, extra=""):
    return f'[[tasks]]\nid = "{name}"\ngates = ["true"]\n{extra}\n'


GOOD = HEAD + ACCOUNT + a_task("a")
MISTAKES = {
    "syntax": ('name = "demo\n', ["not valid TOML", "line 1"]),
    "unknown key": ("max_lane = 2\n" + GOOD, ["swarm.toml:1", "did you mean `max_lanes`"]),
    "unknown key in a task": (GOOD + 'gate = "x"\n', ["swarm.toml:10", "task 'a'", "`gates`"]),
    "unknown prerequisite": (GOOD + a_task("b", 'needs = ["aa"]'), ["swarm.toml:13", "mean 'a'"]),
    "cycle": (
        HEAD + ACCOUNT + a_task("a", 'needs = ["b"]') + a_task("b", 'needs = ["a"]'),
        ["a cycle", "a needs b"],
    ),
    "duplicate id": (GOOD + a_task("T-a"), ["swarm.toml:11", "duplicate id 'a'"]),
    "no gate": (HEAD + ACCOUNT + '[[tasks]]\nid = "a"\n', ["swarm.toml:6", "no gate", "add"]),
    "no account": (HEAD + a_task("a"), ["no account", "[[accounts]]"]),
    "no task": (HEAD + ACCOUNT, ["no task", "[[tasks]]"]),
    "unknown agent": (GOOD.replace('agent = "local"', 'agent = "locl"'), ["mean 'local'"]),
    "wrong type": ('max_lanes = "four"\n' + GOOD, ["swarm.toml:1", "integer"]),
    "bad name": (GOOD.replace("demo", "../up"), ["swarm.toml:1", "letters and digits"]),
    "path outside": (GOOD + 'touches = ["../x"]\n', ["outside the repository"]),
    "missing copy": ('copy = [".env"]\n' + GOOD, ["'.env' does not exist"]),
    "unset variable": (HEAD + ACCOUNT + 'env = { K = "${NOPE}" }\n' + a_task("a"), ["${NOPE}"]),
    "missing plan": ('plan = "nowhere"\n[agents.local]\ncommand = "x"\n' + ACCOUNT, ["nowhere"]),
    "negated touches": (GOOD + 'touches = ["src", "!src/x"]\n', ["would exclude nothing"]),
    "braces in touches": (GOOD + 'touches = ["src", "*.{c,h}"]\n', ["not expanded"]),
    "unknown base": ('base = "relase"\n' + GOOD, ["git knows no 'relase'"]),
    "too large": (GOOD + "#" * 2**23, ["limit of 8 MiB"]),
}


def assert_nothing_created(project):
    assert not (project.repo / ".dwp").exists()
    assert not (project.root / "state").exists()


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_the_settings(project, mistake):
    text, expected = MISTAKES[mistake]
    (project.repo / "swarm.toml").write_text(text)
    said = project.cli("run", code=2).stderr
    assert all(part in said for part in expected), said
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main\n"
    assert_nothing_created(project)


def test_no_settings(project):
    assert "does not exist; `swarmlead init`" in project.cli("run", code=2).stderr
    assert_nothing_created(project)


def test_no_repository_and_no_commit(project):
    (project.repo / "swarm.toml").write_text(GOOD)
    shutil.rmtree(project.repo / ".git")
    assert "git init" in project.cli("run", code=2).stderr
    project.git("init", "-q")
    assert "no commit" in project.cli("run", code=2).stderr
    assert_nothing_created(project)


def test_a_branch_in_the_way(project):
    (project.repo / "swarm.toml").write_text(GOOD)
    project.git("branch", "swarm/demo")
    assert "rename that branch" in project.cli("run", code=2).stderr
    assert_nothing_created(project)


@pytest.mark.parametrize(
    "variable", [("AGENTKIT_CAPACITY_CAP", "w1=5"), ("SWARMLEAD_STORE", "mysql://user:pw@host")]
)
def test_a_bad_variable(project, variable):
    (project.repo / "swarm.toml").write_text(GOOD)
    said = project.cli("run", code=2, env=dict([variable])).stderr
    assert variable[0].removesuffix("CAP") in said
    assert "pw" not in said
    assert_nothing_created(project)


def test_a_file_saved_on_windows_gives_the_same_plan(new_project):
    text = GOOD + 'may_change_nothing = true\nbrief = """\nOne.\nTwo é.\n"""\n'
    clean, windows = new_project("clean"), new_project("windows")
    (clean.repo / "swarm.toml").write_text(text)
    (windows.repo / "swarm.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    made = []
    for project in (clean, windows):
        project.open()
        contract = json.loads((project.folder / "contract.json").read_text())
        made.append((contract["tasks"], (project.folder / "1.task_a.md").read_bytes()))
    assert made[0] == made[1]


def test_check_creates_nothing(project):
    project.write([task("a"), task("b", ["a"])])
    assert "T-b: pending; needs T-a" in project.cli("check").stdout
    assert "has not started" in project.cli("status", code=2).stderr
    assert_nothing_created(project)


def test_a_folder_in_use_is_refused(project):
    assert "not an empty folder" in project.cli("rehearse", "--dir", project.repo, code=2).stderr
