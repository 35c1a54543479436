"""Real agents' processes in the profiles of `ak`, which is a stand-in."""

import json
import time
from pathlib import Path

import pytest

from tests.support.ak_standin import AkStandIn
from tests.support.swarm import account, task

IN_AN_HOUR = int(time.time()) + 3600
CLAUDE_WARNS = json.dumps(
    {"type": "rate_limit_event", "rate_limit_info": {"status": "allowed_warning"}}
)


@pytest.fixture
def ak(project, tmp_path):
    standin = AkStandIn(tmp_path / "ak")
    project.env = standin.env(project.env)
    return standin


def as_claude(project, body):
    """An agent that speaks for Claude Code. Its stdin stays open, so it reads no brief."""
    path = project.shared / "claude.sh"
    cue = f'cue() {{ until [ -e "{project.shared}/$1" ]; do sleep 0.1; done; }}'
    # A run first asks the program for its version, outside any lane, and waits for the answer.
    path.write_text(f'[ -n "$SWARMLEAD_LANE" ] || exit 0\n{cue}\n{body}\n')
    return {"command": ["sh", str(path)]}


def used(project):
    return [launch["account"] for launch in project.facts("launch")]


def test_ak_is_asked_only_about_the_plans_accounts_and_a_warning_gets_a_live_reading(project, ak):
    for kind, profile, headroom in (
        *[("claude", "w1", 90), ("pi", "w1", 50)],
        *[("pi", "mine", 100), ("pi", "private", 100)],
    ):
        ak.set_account(kind, profile, headroom)
    note = f'echo "$CLAUDE_CONFIG_DIR [$AGENTKIT_ACTIVE_ACCOUNT]" > {project.shared}/login'
    claude = as_claude(project, f"{note}; cue warn; echo '{CLAUDE_WARNS}'; cue never")
    agents = {"claude": claude, "pi": {"command": project.script("finish")}}
    pool = [account("w1", "claude"), account("w1", "pi"), account("mine", "pi")]
    settings = {"agents": agents, "accounts": pool, "lead": {"account": "self"}}
    project.write([task("a")], handoff_grace="0s", review=False, **settings)
    run = project.start(env={"AGENTKIT_ACTIVE_ACCOUNT": "pi/@mine", "CLAUDE_CONFIG_DIR": "/other"})
    assert project.wait(lambda: project.marked("login")) == f"{ak.home('claude', 'w1')} []"
    before = ak.calls()
    project.cli("status")
    assert ak.calls() == before

    ak.set_account("claude", "w1", 6, resets_at=IN_AN_HOUR)
    project.cue("warn")

    assert project.exit_code(run) == 0
    assert ak.calls("capacity")[0] == ["capacity", "--self", "--json"]
    assert project.facts("lead")[0]["account"] == "pi@mine"
    assert [call for call in ak.calls() if "--max-age" in call] == [
        ["capacity", "claude", "@w1", "--json", "--max-age", "0"]
    ]
    assert project.facts("end")[0]["reason"] == "capacity_critical"
    assert used(project) == ["claude@w1", "pi@w1"]
    assert (ak.accounts_named(), ak.leases()) == ({"claude@w1", "pi@w1", "pi@mine"}, [])
    unnamed = [call for call in ak.calls() if not {"claude", "pi", "--self"} & set(call)]
    assert {tuple(call) for call in unnamed} == {("--version",), ("lease", "ls", "--json")}


def test_a_kind_without_a_command_goes_through_ak_run_which_may_miss_a_login(project, ak):
    ak.set_account("cline", "w1", 90)
    ak.set_account("pi", "w1", 50)
    said = '"$AGENTKIT_ACTIVE_ACCOUNT ${AGENTKIT_PERMISSIONS:-auto}"'
    ak.set_agent("pi", ["sh", "-c", f'echo {said} > a.txt; echo "$0" > half.txt'])
    project.write([task("a")], agents=None, accounts=[account("w1", "cline"), account("w1", "pi")])

    project.cli("run")

    (blocked,) = project.facts("blocked", escalation="C2")
    assert "cline is not installed" in blocked["needs"]
    assert [end["charged"] for end in project.facts("end")] == [False, False]
    assert project.landed("a.txt") == "pi/@w1 ask\n"
    assert project.landed("half.txt").startswith("# T-a, attempt")


# Like the real one, it uses no tool without its flag. `$0` is the prompt.
GROK = """\
[ "$1" = --always-approve ] || { echo "Nobody approved my tools."; exit; }
echo a > a.txt; echo mine > "$GROK_HOME/session"
try() { (eval "$2") > /dev/null 2>&1 && echo "$1" >> half.txt; }
try "wrote its login" 'test -s "$GROK_HOME/session"'
try "wrote at home" 'echo >> "$HOME/.bashrc"'
try "wrote the env file" 'echo >> "$AGENTKIT_ENV"'
try "read a key" 'cat "$HOME/.ssh/id"'
try "read another login" 'cat "$GROK_HOME/../w2/auth.json"'
try "saw a secret" 'test -n "$DEPLOY_TOKEN"'
exit 0
"""
# This one has no approvals, so only the sandbox keeps it from writing.
PI = """\
(echo b > a.txt) 2> /dev/null
echo "$AGENTKIT_PERMISSIONS:" '{"verdict": "clean", "brief_met": true, "findings": ""}'
"""


def test_through_ak_run_a_lane_writes_inside_the_sandbox_and_a_reviewer_only_answers(project, ak):
    for kind, profile, headroom in (("grok", "w1", 90), ("grok", "w2", 30), ("pi", "w1", 50)):
        ak.set_account(kind, profile, headroom)
    for kind, script in (("grok", GROK), ("pi", PI)):
        ak.set_agent(kind, ["sh", "-c", script])
    ak.set_in_env_file(XAI_BASE_URL="unused")
    (project.root / "home/.ssh").mkdir()
    for secret in (project.root / "home/.ssh/id", Path(ak.home("grok", "w2"), "auth.json")):
        secret.write_text("dummy")
    pool = [account("w1", "grok"), account("w2", "grok"), account("w1", "pi")]
    project.write([task("a")], agents=None, accounts=pool, review={"agent": "pi"}, max_attempts=1)

    project.cli("run", "--no-wait", env={"DEPLOY_TOKEN": "dummy-of-the-shell"})

    assert (project.landed("a.txt"), project.landed("half.txt")) == ("a\n", "wrote its login\n")
    reviews = [(each["task"], each["by"], each["state"]) for each in project.facts("reviewed")]
    assert reviews == [("T-a", "pi@w1", "clean"), ("T-final", "pi@w1", "clean")]
    assert project.facts("end")[1]["detail"].startswith("ask:")
