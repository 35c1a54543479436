"""Every `sh` block of the manual is run: here, or by the test that `ELSEWHERE` names."""

import json
import re
import shlex

import pytest

from tests.support.manual import MANUAL, ROOT, blocks, name_of, shell
from tests.support.swarm import task

# Lines that need more than a scratch repository, as patterns. Each has the file that runs it, and
# the test or other text in that file that does.
ELSEWHERE = {
    r"python3 -m venv .*\n.*/pip install .*\nexport PATH=.*": (
        "tests/install.sh",
        "install --quiet",
    ),
    r"swarmlead rehearse --dir (\S+)\ncd \1": (
        "tests/swarm/test_rehearse.py",
        "test_a_rehearsal_leaves_evidence_and_a_project_that_runs_again",
    ),
    r"swarmlead rehearse --herdr": ("tests/herdr/test_swarm.py", "test_the_rehearsal"),
    r"swarmlead web( .*)?": (
        "tests/browser/test_live.py",
        "test_it_follows_a_rehearsal_through_a_handover_and_a_takeover",
    ),
    r"export SWARMLEAD_STORE=postgresql:.*\nswarmlead run\nswarmlead join": (
        "tests/hosts/test_succession.py",
        "test_two_clones_with_one_name_and_one_account_share_its_lanes",
    ),
    r"python -m benchmarks\.replay .*": (
        "tests/benchmarks/test_replay.py",
        "test_commits_replay_to_the_upstream_tree",
    ),
    r"(CLONES=\S+ )?python -m benchmarks( .*)?": (
        "tests/benchmarks/test_commands.py",
        "test_the_benchmarks_name_the_clones_that_they_lack",
    ),
    r"python -m tests\.simulation .*": (
        "tests/benchmarks/test_commands.py",
        "test_the_simulation_runs_a_range_of_seeds_and_replays_one",
    ),
    r"python -m tests\.chaos .*": (
        "tests/benchmarks/test_commands.py",
        "test_chaos_runs_from_a_seed",
    ),
}

# As a planner it drafts one new task each time.
AGENT = """\
if [ "$SWARMLEAD_ROLE" = plan ]; then
    echo >> "$S/drafts"; id=t$(grep -c "" "$S/drafts")
    sed "s/NAME/$id/g" "$S/draft" > "$SWARMLEAD_ANSWER"
else echo "$A" >> "$T.txt"; fi"""


def unplanned(project, install):
    (project.shared / "draft").write_text(json.dumps({"tasks": [task("NAME", brief="Write it")]}))
    project.write(None, AGENT, name="todo_api", goal=None)
    project.commit({"docs/spec.md": "Todos have due dates.\n"})
    install("gh", """echo '{"title": "Due dates", "body": "Add them."}'""")


def with_a_task_list(project, install):
    project.commit({"specs/001-due-dates/tasks.md": "- [ ] T001 Store a date in src/due.py\n"})


def planned(project, install, agent=AGENT, others=()):
    project.write([task("due-dates"), *others], agent, name="todo_api")


def blocked(project, install):
    asking = 'swarmlead notify lead "blocked C3 which date format?"'
    planned(project, install, f'if [ "$T$A" = due-dates1 ]; then {asking}; else finish; fi')
    project.cli("run", "--no-wait", code=3)


def finished(project, install):
    planned(project, install, others=[task("overdue")])
    project.cli("run")


def behind_its_base(project, install):
    finished(project, install)
    project.commit({"news.txt": "The team went on.\n"})


def nothing(project, install):
    pass


# What each page's commands start from, and a check of what they have done.
SCENES = {
    "README.md": (unplanned, lambda project, said: (project.repo / "t1.txt").exists()),
    "docs/tutorial.md": (nothing, lambda project, said: said.endswith("bonjour\n")),
    "docs/planning.md": (unplanned, lambda project, said: "T-t3" in said),
    "docs/task-lists.md": (
        with_a_task_list,
        lambda project, said: "src/due.py" in (project.repo / "swarm.toml").read_text(),
    ),
    "docs/accounts.md": (planned, lambda project, said: "local@w1" in said),
    "docs/watching.md": (planned, lambda project, said: project.status()["state"] == "done"),
    "docs/steering.md": (
        blocked,
        lambda project, said: (
            project.marked("started-due-dates-2") and "ISO 8601" in project.brief("due-dates", 2)
        ),
    ),
    "docs/reviewing.md": (
        finished,
        lambda project, said: (
            "in UTC" in project.brief("due-dates", 2)
            and project.task_status("due-dates")["state"] == "skipped"
        ),
    ),
    "docs/delivery.md": (
        behind_its_base,
        lambda project, said: project.landed("news.txt", "swarm/todo_api"),
    ),
    "docs/ledger.md": (nothing, lambda project, said: "materialize" in said),
    "docs/web.md": (finished, lambda project, said: project.status()["state"] == "done"),
}


def without_comments(script):
    return re.sub(r"(?m) {2,}# .*", "", script)


def left_to_run(script):
    script = without_comments(script)
    for pattern in ELSEWHERE:
        script = re.sub(rf"(?m)^{pattern}\n", "", script)
    return script


def scripts(page):
    return [text for language, text in blocks(page) if language == "sh"]


def run(project, script, folder):
    """As `shell`, but plain `swarmlead` commands are forks, which spares loading it each time."""
    if re.search(r"[|&;<>$~*\\]", script):
        said, folder = shell(project, script, folder)
        return said.removesuffix(f"{folder}\n"), folder
    said = ""
    for line in script.splitlines():
        if line.startswith("swarmlead "):
            said += project.cli(*shlex.split(line)[1:], cwd=folder).stdout
        else:
            output, folder = shell(project, line, folder)
            said += output.removesuffix(f"{folder}\n")
    return said, folder


@pytest.mark.parametrize(
    "page", [page for page in MANUAL if any(map(left_to_run, scripts(page)))], ids=name_of
)
def test_a_pages_commands_run(project, install, page):
    assert name_of(page) in SCENES, "add the page to SCENES, or its commands to ELSEWHERE"
    prepare, holds = SCENES[name_of(page)]
    prepare(project, install)
    folder = project.root / "home" if prepare is nothing else project.repo
    said, previous = "", None
    for language, text in blocks(page):
        if language == "sh":
            said, folder = run(project, left_to_run(text), folder)
        elif language == "text" and previous == "sh":
            assert text in said
        previous = language
    assert holds(project, said), said


@pytest.mark.parametrize("pattern", ELSEWHERE)
def test_a_command_that_is_not_run_here_has_its_test(pattern):
    file, text = ELSEWHERE[pattern]
    assert (f"def {text}(" if text.startswith("test_") else text) in (ROOT / file).read_text()
    manual = "".join(script for page in MANUAL for script in scripts(page))
    assert re.search(rf"(?m)^{pattern}$", without_comments(manual)), "no page has this any more"


def test_no_commands_hide_in_another_kind_of_block():
    languages = {language for page in MANUAL for language, _ in blocks(page)}
    assert languages <= {"sh", "text", "toml", "json", "pycon"}
