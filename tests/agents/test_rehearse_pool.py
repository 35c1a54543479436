"""`rehearse --pool` on the real CLIs, with a model that keeps to the briefs' steps."""

import json
import re
from pathlib import Path

import pytest

from tests.agents.script import Say, Shell, Write
from tests.agents.swarm import Swarm

SOLUTIONS = Path(__file__).parents[2] / "examples/wordstats/tools/solutions"
HOLD = "python3 tools/hold.py"


def solution(name):
    return (SOLUTIONS / f"{name}.py").read_text()


def reply_to_the_ask(request):
    ask = re.search(r"swarmlead reply ([0-9a-f]{16})", request.text)
    return Shell(f"swarmlead reply {ask[1]} 'A pair.'") if ask else None


def obedient_model():
    first_half = solution("words").partition("\n\ndef words")[0]
    scripts = {
        "words 1": [
            Write("wordstats/words.py", first_half),
            Shell(f"{HOLD} handoff"),
            Shell("swarmlead handoff write --done normalise --next words"),
        ],
        "words 2": [Shell("rm wordstats/words.py"), Write("wordstats/words.py", solution("words"))],
        "counts 1": [
            reply_to_the_ask,
            Write("wordstats/counts.py", solution("counts")),
            Shell(f"{HOLD} finish"),
        ],
        "table 1": [
            Shell(f"{HOLD} ask"),
            Shell("swarmlead ask counts 'What is a row?'"),
            Write("wordstats/table.py", solution("table")),
            Shell(f"{HOLD} finish"),
        ],
        "command 1": [Write("wordstats/__main__.py", solution("command"))],
    }

    def step(request):
        steps = scripts[" ".join(re.search(r"# T-(\w+), attempt (\d)", request.text).groups())]
        if steps and callable(steps[0]):
            if (chosen := steps[0](request)) is None:
                return Shell("swarmlead inbox --wait 2")
            steps[0] = chosen
        if steps and isinstance(write := steps[0], Write):
            # Codex drops an answer that is under way when a notice arrives, and asks again.
            if not (write.content in request.text or f"Add File: {write.path}" in request.text):
                return write
            steps.pop(0)
        if steps:
            return steps.pop(0)
        # A CLI may come back from a command that still waits, as when a reply arrives.
        holds = re.search(r"# T-(counts|table), attempt", request.text)
        if holds and "cued-42" not in request.text:
            return Shell(f"{HOLD} finish && echo cued-4''2")
        return Say()

    return step


@pytest.mark.agents
@pytest.mark.soak
def test_the_rehearsal_runs_on_a_pool_of_two_logins(claude, codex, tmp_path):
    swarm, model = Swarm(tmp_path / "user"), obedient_model()
    claude.script(model)
    codex.script(model)
    swarm.plan(claude, codex)
    pool, swarm.repo = swarm.repo / "swarm.toml", swarm.root / "rehearsal"
    try:
        result = swarm.cli("rehearse", "--pool", pool, "--dir", swarm.repo, cwd=swarm.root)
        evidence = json.loads((swarm.folder / "analysis_results/rehearsal.json").read_text())
        assert (evidence["passed"], evidence["scripted"]) == (True, False)
        assert "agents are your own" in result.stdout
        assert claude.requests and codex.requests
        assert claude.credential not in swarm.git("log", "--all", "--patch")
        assert swarm.nothing_runs()
    finally:
        swarm.close()
