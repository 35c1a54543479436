"""Landings that are gated at the same time, and the final run in several trees."""

import pytest

from tests.ledger import plans
from tests.support.swarm import alive, task
from tests.swarm.test_existing_plans import adopt, give

# Each task finishes once the gate of the one before it runs.
IN_ORDER = "case $T$A in b1) cue a-on-a ;; c1) cue b-on-ab ;; esac; finish"


def queue(project, names="abc", agent=IN_ORDER, verdicts=(), **settings):
    """Gates that mark which tasks' files they see, as in `b-on-ab`, and wait for `go-b`."""
    (script := project.shared / "gate.sh").write_text(f"""
        S={project.shared}; test -f $1.txt || exit 1
        seen=$(cat ?.txt | tr -d '\\n'); git rev-parse HEAD >> $S/gated-$1
        echo $$ $SWARMLEAD_SLOT > $S/.$$; mv $S/.$$ $S/$1-on-$seen
        until [ -e $S/go-$1 ] || [ -e $S/go ]; do sleep .03; done
        case $1-on-$seen in {"|".join(["none", *verdicts])}) exit 1 ;; esac
    """)
    project.write([task(n, gates=[f"sh {script} {n}"]) for n in names], agent, **settings)
    return project.start()


def first_parents(project):
    return project.git("log", "--first-parent", "--reverse", "--format=%H", "main..swarm/demo")


def test_each_is_gated_on_those_ahead_and_exactly_that_lands(project):
    run = queue(project)
    slots = {project.marked(name).split()[1] for name in ("a-on-a", "b-on-ab", "c-on-abc")}
    assert len(slots - {"1", "2", "3", "4"}) == 3
    gated = "".join((project.shared / f"gated-{name}").read_text() for name in "abc")
    project.cue("go-c"), project.cue("go-b")
    project.wait(lambda: not alive(project.marked("b-on-ab").split()[0]))
    assert (first_parents(project), project.events("gate_run")) == ("", [])
    project.cue("go")
    assert project.exit_code(run) == 0
    assert first_parents(project) == gated
    project.cli("audit")


def test_a_failure_ahead_ends_the_gates_behind_and_costs_them_nothing(project):
    run = queue(project, verdicts=["a-on-a*"], max_attempts=1)
    stale = project.marked("c-on-abc").split()[0]
    project.cue("go-a")
    project.marked("c-on-bc")
    project.wait(lambda: not alive(stale))
    project.cue("go")
    project.wait_for("parked")
    assert [each["task"] for each in project.facts("rejected")] == ["T-a"]
    assert [each["task"] for each in project.events("gate_run") if each["exit_code"]] == ["T-a"]
    assert project.git("diff", "--name-only", "main", "swarm/demo").split() == ["b.txt", "c.txt"]
    assert run.poll() is None


@pytest.mark.parametrize(
    ("verdicts", "rejected"), [(["b-on-ab"], ["T-b"]), (["a-on-a*", "b-on-ab"], ["T-a"])]
)
def test_a_failure_counts_only_if_what_it_was_built_on_lands(project, verdicts, rejected):
    queue(project, verdicts=verdicts, max_attempts=1)
    project.marked("c-on-abc")
    project.cue("go-b")
    project.marked("c-on-ac")
    assert project.facts("rejected") == []
    project.cue("go")
    project.wait_for("parked")
    assert [each["task"] for each in project.facts("rejected")] == rejected
    assert len(project.facts("landed")) == 2
    project.cli("audit")


def test_trouble_on_top_of_what_never_lands_is_no_setback(project):
    wait = f"touch {project.shared}/a-on-a; until [ -e {project.shared}/go ]; do sleep .03; done"
    # Beside `a.txt` the first gate breaks its tree, so the lead cannot prepare the second.
    breaks = (
        f"test -f b.txt && if [ -e a.txt ]; then rm -r $PWD; touch {project.shared}/b-on-ab; fi"
    )
    tasks = [
        task("a", gates=[f"test -f a.txt || exit 1; {wait}; exit 1"]),
        task("b", gates=[breaks, "ls b.txt"]),
        task(
            "c", gates=[f"test -f c.txt && touch {project.shared}/c-on-$(cat ?.txt | tr -cd a-z)"]
        ),
    ]
    project.write(tasks, IN_ORDER, max_attempts=1, sandbox=False)
    project.start()
    project.marked("c-on-ac")
    project.cue("go")
    project.wait_for("landed", task="T-b")
    assert project.facts("setback") == []


def test_what_has_landed_is_gated_again_while_the_branch_is_checked_out(project):
    ledger = adopt(project, [plans.task("a")], invariants=[plans.INVARIANT])
    project.cli("run", "--no-wait", code=3)
    draft = ledger.contract
    draft["tasks"][0]["gate_intent"][0]["check"] = "test -s a.txt"
    ledger.amend(draft, authority="developer", reason="A stricter gate")
    give(project, "T-a")
    project.git("switch", "-q", "swarm/demo")
    project.cli("run", "--no-wait")
    assert project.events("gate_run")[-1]["command"] == "test -s a.txt"
    project.cli("audit")


def test_a_landing_that_was_overtaken_by_one_without_a_change_is_still_delivered(project):
    tasks = [
        plans.task("a", project.held_gate()),
        plans.task("b", "test -f README.md", touched_surface=[".dwp/"]),
    ]
    agent = "if [ $T = a ]; then finish; else cue gating; fi"
    adopt(project, tasks, agent, settings={"finish": {"tag": "v1"}})
    run = project.start()
    project.wait_for("baseline", task="T-b")
    project.git("switch", "-q", "swarm/demo")
    project.cue("go")
    project.wait_for("landed", task="T-b")
    project.git("switch", "-q", "main")
    assert project.exit_code(run) == 0
    assert project.landed("a.txt", "v1") == "a\n"


def test_a_lead_that_dies_with_a_full_train_loses_nothing(project):
    run = queue(project)
    stale = project.marked("c-on-abc").split()[0]
    run.kill()
    project.wait_for("lead", epoch=2)
    assert not alive(stale)
    project.cue("go")
    project.wait_for("released", why="done")
    assert (len(project.facts("launch")), project.facts("rejected")) == (3, [])
    project.cli("audit")
    assert not list(project.home.glob("landing/epoch*"))


def test_max_gates_of_one_keeps_all_gates_apart(project):
    port = project.shared / "port"
    gates = {n: f"mkdir {port} && sleep .05 && rmdir {port} || exit 7; ls {n}.txt" for n in "abc"}
    project.write([task(n, gates=[gate]) for n, gate in gates.items()], max_gates=1)
    project.cli("run")
    logs = project.folder.glob("gates/*/*.log")
    assert not [log for log in logs if "[exit code 7]" in log.read_text()]


def test_the_final_gates_run_side_by_side_and_each_tasks_own_in_order(project):
    def gates(me, other):
        meet = f"touch $S/{me}; until [ -e $S/{other} ]; do sleep .03; done"
        final = f"S={project.shared}; [ $SWARMLEAD_TASK != T-final ] || {{ {meet}; }}"
        return [f"cp {me}.txt built-{me}; {final}", f"test -f built-{me}"]

    project.commit({".gitignore": "built-*\n"})
    project.write([task("a", gates=gates("a", "b")), task("b", gates=gates("b", "a"))])
    project.cli("run")
    assert len(list(project.folder.glob("gates/T-final/*.log"))) == 4
    project.cli("audit")


def test_final_gates_that_disturb_each_other_run_again_in_turn(project):
    def gate(name):
        return f"test -f {name}.txt && [ $SWARMLEAD_SLOT = 0 ] && . {project.shared}/meet.sh"

    (project.shared / "meet.sh").write_text(
        f"until [ $SWARMLEAD_TASK != T-final ] || grep -qs 'exit code 1' "
        f"{project.repo}/.dwp/plans/*/gates/T-final/*.log; do sleep .03; done"
    )
    project.write([task("a", gates=[gate("a")]), task("b", ["a"], gates=[gate("b")])])
    project.cli("run")
    assert project.facts("rejected") == []
    assert not any(each["exit_code"] for each in project.events("gate_run"))
