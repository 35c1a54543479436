"""Nothing is installed or tested twice, and what a workspace keeps makes no check pass."""

import pytest

from orchestrator.lead.checks.task_commands import Rejection
from tests.support.swarm import task

IGNORED = {".gitignore": "deps/\nout/\n", "requirements.txt": "one\n"}


def counted(project, name):
    return f'echo "$SWARMLEAD_TASK $PWD" >> {project.shared}/{name}'


def runs(project, name):
    return [line.split(" ") for line in (project.shared / name).read_text().splitlines()]


def installing(project):
    return f"{counted(project, 'installs')}; mkdir -p deps; cp requirements.txt deps/list"


def chain(names, **fields):
    return [task(name, names[number - 1 : number], **fields) for number, name in enumerate(names)]


def test_five_tasks_take_one_install_for_each_workspace_and_one_test_run_each(project):
    project.commit(IGNORED)
    test = f"{counted(project, 'tests')}; grep one deps/list"
    agent = f"{counted(project, 'lanes')}; test -f deps/list && finish"
    project.write(chain("abcde"), agent, install=installing(project), test=test)
    project.cli("run")
    (lane,) = {folder for _, folder in runs(project, "lanes")}
    (checks,) = {folder for _, folder in runs(project, "tests")}
    assert runs(project, "installs") == [["T-a", checks], ["T-a", lane], ["T-final", checks]]
    assert len(runs(project, "tests")) == 5 + 2
    assert not [*project.home.glob("pool/lane*"), *project.home.glob("landing/epoch*")]


def test_a_wide_plan_has_no_more_workspaces_than_its_lanes_and_landings_allow(project):
    count = counted(project, "used")
    tasks = [task(name, gates=f"{count}; test -f {name}.txt") for name in "abcdefgh"]
    project.write(tasks, f"{count}; finish", max_lanes=2, max_gates=1)
    project.land()
    assert len(project.facts("launch")) == 8
    assert len({folder for _, folder in runs(project, "used")}) <= 2 + 2 * 1


def test_a_retry_is_shown_the_failure_and_not_the_end_of_the_log(project):
    report = "printf '%s\\n' 'FAIL: test_it (m.T)' \"why $((6 * 7))\" '=== summary'; seq 5000"
    gate = f"grep -q 2 a.txt || {{ {report}; false; }}"
    project.write([task("a", gates=gate)], "finish; echo $A > a.txt")
    project.land()
    assert "why 42" in project.brief("a", 2) and "\n4900\n" not in project.brief("a", 2)


def test_a_changed_dependency_file_installs_from_nothing_and_setup_runs_each_time(project):
    project.commit(IGNORED)
    tasks = [
        task("a", touches="*.txt", gates="grep two deps/list && ! test -e deps/one"),
        task("b", ["a"], gates="test -f b.txt && test -e deps/two"),
    ]
    install = f"{counted(project, 'installs')}; mkdir -p deps; touch deps/$(cat requirements.txt)"
    setup = f"{counted(project, 'setups')}; cp requirements.txt deps/list"
    agent = "finish; echo two > requirements.txt; [ $T = a ] || ! test -e deps/one"
    project.write(tasks, agent, install=install, setup=setup)
    project.land()
    assert len(project.facts("launch")) == 2
    assert [name for name, _ in runs(project, "installs")] == ["T-a", "T-a", "T-a", "T-b"]
    assert len(runs(project, "setups")) == 1 + 2 * 3


@pytest.mark.parametrize(
    ("first", "second"),
    [
        # A product outlives its source, a build misses a change, and a gate has installed more.
        ("mkdir -p out; cp source.txt out/", "test -f out/source.txt"),
        ("mkdir -p out; cp source.txt out/", "[ -d out ] || cp source.txt /dev/null"),
        ("touch deps/extra", "test -f deps/extra"),
        ("echo patched > deps/list", "grep patched deps/list"),
        ("python3 -c 'import package.gone'", "python3 -c 'import package'"),
        ("python3 -c 'import value'", "python3 -c 'import value; assert value.it == 1'"),
        ("echo x > $TMPDIR/left", "test -f $TMPDIR/left"),
    ],
)
def test_what_an_earlier_check_left_makes_no_later_one_pass(project, first, second):
    files = {"source.txt": "x\n", "package/gone.py": "", "value.py": "it = 1\n"}
    project.commit(IGNORED | files)
    tasks = [task("a", gates=first), task("b", touches=".", gates=second)]
    sandbox = {"allow": [f"{project.shared}/"]} if "TMPDIR" in first else False
    project.write(tasks, install=installing(project), sandbox=sandbox, test=False)
    parts = project.parts()
    project.check(parts, "a", "touch a.txt")
    with pytest.raises(Rejection, match="exited with"):
        project.check(parts, "b", "git rm -rq source.txt package; echo 'it = 2' > value.py")


def test_the_finished_branch_is_checked_cold_even_where_more_is_kept(project):
    project.commit(IGNORED | {"source.txt": "x\n"})
    test = "mkdir -p out; cp source.txt out/ 2>/dev/null; test -f out/source.txt"
    agent = "case $T in a) finish; rm source.txt;; final) echo x > source.txt;; esac"
    project.write([task("a", touches="*.txt")], agent, test=test, keep="out/")
    project.cli("run")
    assert [each["task"] for each in project.facts("rejected")] == ["T-final"]


def test_a_failure_that_only_a_warm_workspace_has_is_charged_to_nobody(project):
    project.commit(IGNORED | {"unknown.cfg": "1\n"})
    install = "mkdir -p deps; cat unk*.cfg > deps/list"
    agent = "finish; echo 2 > unknown.cfg"
    project.write([task("a", touches=".", gates="grep 2 deps/list")], agent, install=install)
    project.land()
    assert len(project.facts("launch")) == 1


def test_a_lane_finds_nothing_of_the_task_that_had_its_folder(project):
    project.commit({".gitignore": "dist/\n", "package.json": "{}"})
    first = "mkdir dist; touch dist/a.js; git config my.key 1"
    second = "! test -e dist && ! git config my.key && test -f a.txt"
    agent = f"{counted(project, 'lanes')}; if [ $T = a ]; then {first}; else {second}; fi && finish"
    project.write(chain("ab"), agent)
    project.land()
    assert len(project.facts("launch")) == 2
    assert len({folder for _, folder in runs(project, "lanes")}) == 1


def test_a_change_outside_touches_is_sent_back_before_any_check(project):
    gate = f"{counted(project, 'gates')}; test -f a.txt"
    project.write([task("a", gates=gate)], "finish; touch stray", max_attempts=1)
    project.cli("run", code=3)
    assert "stray, outside its `touches`" in project.facts("rejected")[0]["reason"]
    assert not (project.shared / "gates").exists()


def test_low_disk_parks_the_plan_until_there_is_room(project):
    project.write([task("a")], min_free_gb=10**9)
    assert "GB free; make room" in project.cli("run", code=3).stdout
    assert not project.facts("launch")
    project.write([task("a")])
    project.cli("run")


def test_a_lock_file_that_a_lane_keeps_is_no_work_of_the_next_task(project):
    project.commit({"Cargo.toml": "[package]\n"})
    setup = "[ -e Cargo.lock ] || echo lock > Cargo.lock"
    project.write(chain("ab", touches=[]), setup=setup, test=False)
    project.land()
    assert "Cargo.lock" not in project.git("ls-tree", "swarm/demo")
