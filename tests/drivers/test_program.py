"""Running an agent's program for a short check."""

import os
import subprocess

import pytest

from orchestrator.agents.program import Program
from orchestrator.system.processes import any_marked


def test_a_program_that_does_not_answer_leaves_no_process():
    marker = f"TEST_MARK_{os.urandom(6).hex().upper()}"
    hangs = Program(["sh", "-c", "sleep 600; true"], {"PATH": os.defpath, marker: "1"}, timeout=0.2)
    with pytest.raises(subprocess.TimeoutExpired):
        hangs.run("--version")
    assert not any_marked(marker)
