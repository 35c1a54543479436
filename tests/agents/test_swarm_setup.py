"""From two logins to a finished plan, with the real CLIs found on PATH."""

from pathlib import Path

import pytest

from tests.agents.script import Say, Shell, Verdict, Write
from tests.support.ak_standin import AkStandIn
from tests.support.swarm import account, assert_valid_records, task

pytestmark = [pytest.mark.agents, pytest.mark.full]


def does_its_task(request):
    if "# Review of T-" in request.text:
        return Verdict()
    name = "a" if "# T-a," in request.text else "b"
    if f"{name}-was-written" not in request.text:
        return Write(f"{name}.txt", f"{name}-was-written\n")
    return Say() if "gate-passed" in request.text else Shell(f"sh check.sh {name}")


def test_two_logins_and_no_other_setting_run_a_swarm(swarm, claude, codex):
    swarm.commit({"check.sh": 'test -f "$1.txt" && echo gate-passed\n'})
    # Codex is logged in where it is by default; Claude Code needs the test server's address.
    swarm.env |= {name: codex.env[name] for name in ("HOME", "TMPDIR")}
    pool = [{"agent": "claude", "env": claude.env}, {"agent": "codex"}]
    for each in (claude, codex):
        each.script(does_its_task)
    tasks = [task(name, gates=[f"sh check.sh {name}"]) for name in "ab"]
    swarm.write(tasks, agents=None, accounts=pool)

    report = swarm.cli("doctor").stdout
    assert report.count("logged in with a subscription") == 2
    assert claude.requests == codex.requests == []
    swarm.cli("run")

    assert set(swarm.accounts_used()) == {"claude@default", "codex@default"}
    reviews = {each["task"]: each["state"] for each in swarm.facts("reviewed")}
    assert reviews == dict.fromkeys(["T-a", "T-b", "T-final"], "clean")
    assert [end["denied"] for end in swarm.facts("end")] == [[]] * 5
    assert swarm.landed("b.txt") == "b-was-written\n"
    assert_valid_records(swarm)


def test_doctor_says_how_to_log_each_account_in(swarm):
    pool = [
        account("work", "claude", env={"CLAUDE_CONFIG_DIR": "~/.claude-work"}),
        account("work", "codex", env={"CODEX_HOME": "~/.codex-work"}),
    ]
    swarm.write([task("a")], agents=None, accounts=pool)

    report = swarm.cli("doctor", code=1).stdout

    home = swarm.env["HOME"]
    assert f"CLAUDE_CONFIG_DIR={home}/.claude-work claude auth login" in report
    assert f"CODEX_HOME={home}/.codex-work codex login" in report


def test_codex_runs_in_the_profile_that_ak_names(swarm, codex, tmp_path):
    ak = AkStandIn(tmp_path / "ak")
    ak.set_account("codex", "work", 80)
    for name in ("auth.json", "config.toml"):
        Path(codex.env["CODEX_HOME"], name).rename(Path(ak.home("codex", "work"), name))
    codex.script(Write("a.txt", "a\n"), Say())
    swarm.write([task("a")], agents=None, accounts=[account("work", "codex")], review=False)

    swarm.cli("run", env=ak.env(swarm.env, TMPDIR=codex.env["TMPDIR"]))

    assert len(codex.requests) == 2
    assert (len(ak.calls("lease")), ak.leases()) == (2, [])
