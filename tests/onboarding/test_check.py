"""`check`: the graph, the lanes that it can fill, and `--try`."""

import itertools
import random
import re
import signal
from collections import Counter

import pytest

from ledger import allocate_plan, materialize
from orchestrator.cli.commands.setup import check
from orchestrator.core.rules import TaskRule
from orchestrator.drafting.width import Count, Graph
from tests.ledger import plans
from tests.support.swarm import account, alive, task

FOUR = [task(name) for name in "bcde"]
LIMITS = {
    "nothing": (FOUR, {}, "4, one for each task", ""),
    "max_lanes": (FOUR, {"max_lanes": 3}, "3, held back by max_lanes", "raise `max_lanes`"),
    "seats": (
        FOUR,
        {"accounts": [account("w1"), account("w2"), account("me")], "lead": {"account": "me"}},
        "2, held back by seats",
        "1 on local@w1, 1 on local@w2\n",
    ),
    "needs": (
        [task("a"), task("b", "a"), task("c", "a"), task("d", "bc")],
        {},
        "2, held back by needs",
        "T-a > T-b > T-d",
    ),
    "touches": (
        [task("b", touches="src/"), task("c", touches="src/c.py"), task("d")],
        {},
        "2, held back by touches",
        "T-b (src/) overlaps T-c (src/c.py)",
    ),
    "no touches": (
        [task(n, touches=[]) for n in "ab"],
        {},
        "1, held back by touches",
        "T-b may change",
    ),
    "locks": (
        [task("b", locks="db"), task("c", locks="db"), task("d")],
        {},
        "2, held back by locks",
        "2 tasks lock db",
    ),
    "agent": (
        [task(name, agent="codex") for name in "bc"],
        {"accounts": [account("w1"), account("default", "codex")]},
        "1, held back by agent",
        "2 only on codex",
    ),
    "two together": (
        [*(task(name, locks="db") for name in "bc"), *(task(name, touches="x") for name in "de")],
        {},
        "2, held back by touches and locks",
        "",
    ),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_what_holds_the_lanes_back(project, capsys, limit):
    tasks, settings, verdict, cause = LIMITS[limit]
    project.write(tasks, **settings)
    assert check() == 0
    said = capsys.readouterr().out
    assert f"Lanes at once: {verdict}\n" in said and cause in said


def test_the_width_is_that_of_trying_every_set():
    chance, seats = random.Random(8), {"x": 1, "y": 2, "z": 2}
    for _ in range(120):
        tasks, below = [], {}
        for name in "abcdefgh":
            needs = tuple(each.id for each in tasks if chance.random() < 0.12)
            below[name] = set(needs).union(*(below[need] for need in needs))
            locks = frozenset(lock for lock in "123" if chance.random() < 0.15)
            agent = chance.choice([None, None, "x", "y"])
            tasks.append(TaskRule(name, needs, chance.random() < 0.8, agent, locks))

        def fits(together, below=below):
            bound = Counter(each.agent for each in together if each.agent)
            return all(bound[agent] <= seats[agent] for agent in bound) and not any(
                a.id in below[b.id] or a.locks & b.locks or not (a.delegable or b.delegable)
                for a, b in itertools.combinations(together, 2)
            )

        most = next(n for n in range(5, 0, -1) if any(map(fits, itertools.combinations(tasks, n))))
        chance.shuffle(tasks)
        assert Graph(tasks).width(seats, 8).at_once == Count(most), tasks


def test_a_very_wide_plan_is_not_counted_to_its_end():
    width = Graph([TaskRule(str(number)) for number in range(250)]).width({"x": 9}, 4)
    assert (str(width.at_once), str(width.allowed_by["needs"])) == ("4", "200 or more")


@pytest.fixture
def tried(project, capsys):
    """The exit code, and each step's result on one line."""
    handlers = {each: signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGHUP)}

    def run():
        code = check(trying=True)
        trial = capsys.readouterr().out.partition("throw-away checkout:")[2]
        return code, [" ".join(step.split()) for step in re.split(r"\n  (?=\S)", trial)[1:]]

    yield run
    for each, handler in handlers.items():
        signal.signal(each, handler)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_tries_the_base_and_changes_nothing_of_the_developers(project, tried):
    project.git("tag", "start")
    project.commit({"a.txt": "After the base.\n"})
    (project.repo / "README.md").write_text("Not committed.\n")
    (project.repo / ".env").write_text("x\n")
    wild = "echo x > README.md; git branch -D main; git tag v1; git config a.b c; git push origin"
    project.write(
        [task("a"), task("b", gates=[wild, "grep project README.md && test -f .env -a -f made"])],
        base="start",
        copy=".env",
        setup=f"touch made; sleep 60 & echo $! > {project.shared}/server",
        teardown=f"kill -0 $(cat {project.shared}/server) && pwd > {project.shared}/tree",
    )
    before = files_of(project.repo)

    code, (setup, absent, _, passing, teardown) = tried()

    assert code == 0 and "ok it works" in setup and "ok it works" in teardown
    assert "test -f a.txt ok it fails with 1, as it should" in absent
    assert "note it passes already" in passing
    assert files_of(project.repo) == before
    assert not list(project.root.glob("state/swarmlead/*"))
    assert not alive(project.marked("server"))
    assert not project.root.joinpath(project.marked("tree")).parent.exists()


def test_each_result_of_a_gate_is_explained(project, tried, monkeypatch):
    monkeypatch.setenv("MY_LOGIN", "dummy-of-the-account")
    meanings = {
        "no-such-tool -v": "problem there is no program no-such-tool",
        "no-such-tool | cat": "problem there is no program no-such-tool",
        "./README.md": "problem it cannot be executed",
        "./later.sh": "note it fails as the program ./later.sh is missing",
        "echo Ran 0 tests": "note it passes, but it ran no test",
        "true": "note it passes already. With `must_fail_first`",
        "false": "note it fails with 1 already, so the first of these tasks",
        r"printf 'key=%s.\033]0;x' $MY_LOGIN; exit 3": r"| key=.\x1b]0;x",
    }
    project.write(
        [task("a", gates=list(meanings), must_fail_first="true"), task("b", gates="false")],
        accounts=[account("w1", env={"KEY": "${MY_LOGIN}"})],
    )
    code, steps = tried()
    assert code == 1
    for meaning, step in zip(meanings.values(), steps, strict=True):
        assert meaning in step


@pytest.mark.parametrize(
    ("setup", "timeout", "meaning"),
    [("echo why; exit 4", 60, "exits with 4"), ("sleep 60", 0.1, "raise `gate_timeout`")],
)
def test_after_a_failed_setup_only_teardown_runs(project, tried, setup, timeout, meaning):
    project.write([task("a")], setup=setup, teardown="exit 5", gate_timeout=timeout)
    code, (first, second) = tried()
    assert code == 1 and meaning in first and second.startswith("teardown: exit 5 problem")


def test_commands_are_tried_in_the_workdir_and_a_refused_write_is_explained(project, tried):
    project.commit({"packages/api/old": "old\n"})
    (project.root / "home/.cache/mytool").mkdir(parents=True)
    gates = ["test -f old -a -f installed", "touch ~/.cache/mytool/index"]
    project.write([task("a", gates=gates)], workdir="packages/api", setup="touch installed")
    code, (_, passing, refused) = tried()
    assert code == 1 and "it passes already" in passing and "sandbox.allow" in refused


def test_an_ended_trial_cleans_up(project):
    gate = f"echo $$ > {project.shared}/.gate; mv {project.shared}/.gate {project.shared}/gate"
    project.write([task("a", gates=f"{gate}; sleep 60")], teardown=f"touch {project.shared}/down")
    trying = project.start("check", "--try")
    pid = project.marked("gate")
    trying.terminate()
    assert project.exit_code(trying) == 130
    assert (project.shared / "down").exists() and not alive(pid)
    assert list((project.root / "tmp").iterdir()) == []


def test_of_a_dwp_plan_only_permitted_checks_are_tried(project, tried):
    folder = allocate_plan(project.repo, "by_hand")
    (folder / "README.md").write_text("# A plan\n")
    contract = plans.contract(folder.name, checkpoints=["before T-b is published"])
    materialize(folder, contract)
    project.write(None, plan=str(folder.relative_to(project.repo)), goal=None)
    code, [step] = tried()
    assert code == 0 and step.startswith("gate of T-a: test -f a.txt ok")
