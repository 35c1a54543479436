"""Whole runs of `swarmlead run`, against `make -j8` and against the critical path."""

import statistics
import subprocess
from functools import cache

from benchmarks.rig import Figure, scratch_project, seconds
from tests.support.swarm import task

LANES, ROUNDS = 8, 3
# Each task's seconds and prerequisites.
EVEN = {f"t{n}": (5, []) for n in range(24)}
# The long chain is declared last, and the short tasks alone fill every lane.
UNEVEN = {
    **{f"short{n}": (1 + n % 4, []) for n in range(24)},
    "join": (3, [f"short{n}" for n in range(8)]),
    "one": (5, []),
    "two": (8, ["one"]),
    "three": (3, ["two", "join"]),
    "four": (6, ["three"]),
}


def swarm_seconds(graph, gate):
    with scratch_project() as project:
        tasks = [task(name, needs, gates=[gate.format(name)]) for name, (_, needs) in graph.items()]
        sleeps = "".join(f"{name}) sleep {length};; " for name, (length, _) in graph.items())
        project.write(tasks, f"case $T in {sleeps}esac; finish", max_lanes=LANES)
        return seconds(lambda: project.cli("run"))


def make_seconds(graph, gate):
    """Each task and then its gate, and at the end every gate again."""
    rules = [f"all: {' '.join(f'final-{name}' for name in graph)}"]
    for name, (length, needs) in graph.items():
        work = f"sleep {length}; echo {name} > {name}.txt"
        rules.append(f"{name}: {' '.join(needs)}\n\t{work}\n\t{gate.format(name)}")
        rules.append(f"final-{name}: {' '.join(graph)}\n\t{gate.format(name)}")
    with scratch_project() as project:
        (project.repo / "Makefile").write_text("\n".join(rules) + "\n")
        make = ["make", "--silent", f"-j{LANES}"]
        return seconds(lambda: subprocess.run(make, cwd=project.repo, env=project.env, check=True))


def _ratio(name, graph, gate, baseline, most):
    ours = statistics.median(swarm_seconds(graph, gate) for _ in range(ROUNDS))
    return Figure(name, ours / baseline, most, "times", f"{ours:.1f} s against {baseline:.1f} s")


def trivial_gates():
    gate = "test -f {}.txt"
    yield _ratio("24 tasks, trivial gates", EVEN, gate, make_seconds(EVEN, gate), 1.2)


def slow_gates():
    gate = "sleep 1; test -f {}.txt"
    yield _ratio("24 tasks, 1 s gates", EVEN, gate, make_seconds(EVEN, gate), 1.35)


def uneven():
    @cache
    def path(name):
        return UNEVEN[name][0] + max(map(path, UNEVEN[name][1]), default=0)

    yield _ratio("An uneven graph", UNEVEN, "test -f {}.txt", max(map(path, UNEVEN)), 1.2)
