"""Real gates that run at the same time. tests/core has the order of the queue."""

from tests.ledger import plans
from tests.support.existing_plans import adopt
from tests.support.swarm import alive, task

# Each task finishes once the gate of the one before it runs.
IN_ORDER = "case $T$A in b1) cue a-on-a ;; c1) cue b-on-ab ;; esac; finish"


def queue(project, names="abc", agent=IN_ORDER, verdicts=(), **settings):
    """Gates that mark which tasks' files they see, as in `b-on-ab`, and wait for `go-b`.

    Those in `verdicts` check nothing, which unlike a failure is not run again once the others end.
    """
    (script := project.shared / "gate.sh").write_text(f"""
        S={project.shared}; test -f $1.txt || exit 1
        seen=$(cat ?.txt | tr -d '\\n'); git rev-parse HEAD >> $S/gated-$1
        echo $$ $SWARMLEAD_SLOT > $S/.$$; mv $S/.$$ $S/$1-on-$seen
        until [ -e $S/go-$1 ] || [ -e $S/go ]; do sleep .1; done
        case $1-on-$seen in {"|".join(["none", *verdicts])}) echo Ran 0 tests ;; esac
    """)
    project.write([task(n, gates=[f"sh {script} {n}"]) for n in names], agent, **settings)
    return project.start()


def test_each_is_gated_on_those_ahead_and_a_failure_ends_the_gates_behind_at_no_cost(project):
    queue(project, verdicts=["b-on-ab"], max_attempts=1)
    slots = {project.marked(name).split()[1] for name in ("a-on-a", "b-on-ab", "c-on-abc")}
    assert len(slots - {"1", "2", "3", "4"}) == 3
    project.cue("go-b")
    project.marked("c-on-ac")
    project.wait(lambda: not alive(project.marked("c-on-abc").split()[0]))
    assert (project.facts("rejected"), project.events("gate_run")) == ([], [])
    assert project.git("rev-parse", "swarm/demo") == project.git("rev-parse", "main")
    project.cue("go")
    project.wait_for("parked")
    assert [each["task"] for each in project.facts("rejected")] == ["T-b"]
    gated = [project.marked("gated-c").split()[-1], project.marked("gated-a").split()[0]]
    assert project.git("rev-list", "--first-parent", "main..swarm/demo").split() == gated
    project.cli("audit")


def test_a_landing_that_was_overtaken_by_one_without_a_change_is_still_delivered(project):
    tasks = [
        plans.task("a", project.held_gate()),
        plans.task("b", "test -f README.md", touched_surface=[".dwp/"]),
    ]
    agent = "if [ $T = a ]; then finish; else cue gating; fi"
    adopt(project, tasks, agent, settings={"finish": {"tag": "v1"}, "review": False})
    run = project.start()
    project.wait_for("baseline", task="T-b")
    project.git("switch", "-q", "swarm/demo")
    project.cue("go")
    project.wait_for("landed", task="T-b")
    project.git("switch", "-q", "main")
    assert project.exit_code(run) == 0
    assert project.landed("a.txt", "v1") == "a\n"


def test_a_lead_that_dies_with_a_full_train_loses_nothing(project):
    run = queue(project, "ab")
    stale = project.marked("b-on-ab").split()[0]
    run.kill()
    project.wait_for("lead", epoch=2)
    assert not alive(stale)
    project.cue("go")
    project.wait_for("released", why="done")
    assert (len(project.facts("launch")), project.facts("rejected")) == (2, [])
    project.cli("audit")
    assert not list(project.home.glob("landing/epoch*"))
