"""What the benchmarks share: a scratch project, and a figure beside its target."""

import math
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.swarm import Project


class Figure(NamedTuple):
    name: str
    value: float
    most: float
    unit: str
    detail: str = ""

    @property
    def missed(self):
        return self.value > self.most

    def __str__(self):
        verdict = f"{'MISSED' if self.missed else 'met'}: at most {self.most:g}"
        return f"{self.name}: {self.value:.2f} {self.unit} ({verdict}). {self.detail}".strip()


@contextmanager
def scratch_project():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        try:
            yield project
        finally:
            project.close()


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def p95(values):
    return sorted(values)[math.ceil(len(values) * 0.95) - 1]
