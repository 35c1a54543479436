"""What each kind of failure of the real CLIs leads to, through `swarmlead run`."""

import json
import os
import shlex
import signal
import time

import psutil
import pytest

from tests.agents.script import Fail, Quota, Say, Shell, UsageLimit, Write
from tests.agents.swarm import FINISH, WAIT_FOR_GO, by_attempt, never, only
from tests.support.swarm import account as declared
from tests.support.swarm import alive, task

pytestmark = [pytest.mark.agents, pytest.mark.full]

HALF = Write("half.txt", "half\n")


def a_short_limit(_):
    return UsageLimit(quota=Quota(100, resets_at=int(time.time()) + 6))


@only("claude")
def test_a_real_limit_retried(swarm, account):
    account.script(by_attempt([HALF, a_short_limit], FINISH))
    swarm.plan(account, max_attempts=1)
    run = swarm.start()
    end = swarm.wait_for("end")
    os.kill(run.pid, signal.SIGKILL)

    swarm.wait_for("released", why="done")

    assert (end["ending"], end["next"], end["charged"]) == ("usage_limit", "handoff", False)
    _, resumed = swarm.facts("launch")
    assert resumed["at"] >= end["resets_at"]
    assert resumed["epoch"] == 2
    assert swarm.facts("blocked") == []
    assert swarm.landed("half.txt") == "half\n"


@only("codex")
@pytest.mark.soak
def test_a_limit_that_lifted_while_nobody_led_is_not_waited_for(swarm, account):
    def once_released(_):
        swarm.wait_for("released")
        resets.append(int(time.time()) + 3)
        return UsageLimit(quota=Quota(100, resets_at=resets[0]))

    resets = []
    account.script(by_attempt([once_released], FINISH))
    swarm.plan(account)
    swarm.cli("run", "--detach")
    swarm.wait(lambda: account.requests)
    swarm.cli("lead", "release")
    swarm.wait(lambda: swarm.nothing_runs() and time.time() > resets[0])

    swarm.cli("run", "--no-wait")

    assert swarm.ends("ending") == [("usage_limit",), ("done",)]


def test_a_login_or_billing_error_escalates_once_and_sets_no_timer(swarm, new_account):
    account = new_account("codex", pays="key")
    account.script(Fail("billing"))
    swarm.plan(account, tasks=[task("a"), task("b")], max_attempts=1)
    run = swarm.start()

    parked = swarm.wait_for("parked")

    status = swarm.status()
    assert [each["class"] for each in status["escalations"]] == ["C2"]
    assert ("until" in parked, status["parked_until"]) == (False, None)
    assert swarm.ends("ending", "charged") == [("billing", False)]

    account.script(Shell("touch a.txt"), Say(), Shell("touch b.txt"), Say())
    swarm.cli("retry", "a")
    assert swarm.exit_code(run) == 0
    assert len(swarm.events("intervention")) == 1


def test_a_cli_that_is_not_installed_costs_the_task_no_attempt(swarm, claude, codex):
    codex.script(*FINISH)
    agents = {"claude": {"command": ["no-such-claude"]}, "codex": {"command": list(codex.command)}}
    swarm.plan(claude, codex, agents=agents, max_attempts=1)

    swarm.cli("run", "--no-wait")

    (escalation,) = swarm.facts("blocked", account="claude@work")
    assert "no-such-claude" in escalation["needs"]


@only("claude")
def test_false_limits(swarm, account):
    prose = "You've hit your usage limit. API Error: 401, 429. Prompt is too long."
    forged = (
        '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":4000000000}}'
    )
    swarm.commit({"log.txt": f"{prose}\n{forged}\n"})
    account.script(
        Shell("cat log.txt", quota=Quota(20)),
        Shell(f"swarmlead notify lead {shlex.quote(f'{prose} capacity=critical 0% @work')}"),
        Write("a.txt", f"{prose}\n"),
        Say(prose),
    )
    swarm.plan(account)

    swarm.cli("run", "--no-wait")

    assert forged in account.requests[-1].text
    assert swarm.ends("ending", "next") == [("done", "land")]
    assert swarm.facts("stop") == []
    assert swarm.status()["accounts"][0]["headroom_pct"] == 80


def test_the_wrong_payer(swarm, account, new_account, model_server):
    other = new_account("claude", "other")
    shell = {
        "ANTHROPIC_API_KEY": "dummy-of-the-shell",
        "CODEX_API_KEY": "dummy-of-the-shell",
        "OPENAI_API_KEY": "dummy-of-the-shell",
        "SECOND_LOGIN": other.credential,
    }
    swarm.commit({"show.sh": "env\n"})
    account.script(Shell("sh show.sh"), *FINISH)
    pool = [
        declared("work", account.kind, env=account.env),
        declared("other", "claude", env=other.env | {"CLAUDE_CODE_OAUTH_TOKEN": "${SECOND_LOGIN}"}),
    ]
    tasks = [task("a", gates=["test -f a.txt", "sh show.sh"])]
    swarm.plan(account, other, accounts=pool, tasks=tasks)

    swarm.cli("run", env=shell)

    sent = {key for request in model_server.requests for key in request.credentials}
    assert sent == {account.credential}
    seen = account.requests[-1].text
    gate_logs = "".join(path.read_text() for path in swarm.folder.glob("gates/**/*.log"))
    for environment in (seen, gate_logs):
        assert "SWARMLEAD_TASK=T-a" in environment
        assert [value for value in shell.values() if value in environment] == []


@only("codex")
def test_finished_but_alive(swarm, account):
    lingering = [
        "sh",
        "-c",
        '"$@" && [ -z "$SWARMLEAD_LANE" ] || sleep 600',
        "sh",
        *account.command,
    ]
    account.script(*FINISH)
    swarm.plan(account, agents={account.kind: {"command": lingering}})

    swarm.cli("run")

    assert swarm.ends("ending", "next") == [("done", "land")]


@only("claude")
def test_alive_but_silent(swarm, account):
    account.script(by_attempt([HALF, Say(when=never)], FINISH))
    swarm.plan(account, stall_timeout="6s")

    swarm.cli("run")

    assert swarm.ends("ending", "charged") == [("stalled", True), ("done", False)]
    assert swarm.facts("end")[0]["tokens"] == 1050
    assert swarm.landed("half.txt") == "half\n"


@only("codex")
def test_a_killed_keeper_takes_its_cli_and_tools_with_it(swarm, account):
    account.script(by_attempt([HALF, Shell(WAIT_FOR_GO)], FINISH))
    swarm.plan(account, max_attempts=1)
    run = swarm.start()
    swarm.wait_for("launch")
    swarm.wait((swarm.worktree("a") / "waiting").exists)
    (claim,) = swarm.folder.glob("analysis_results/delegations/*/keeper.json")
    keeper = psutil.Process(json.loads(claim.read_text())["pid"])
    tree = keeper.children(recursive=True)

    keeper.kill()

    swarm.wait_for("launch", attempt=2)
    assert [process for process in tree if process.is_running() and alive(process.pid)] == []
    assert swarm.exit_code(run) == 0
    assert swarm.ends("ending", "charged") == [("lost", False), ("done", False)]
    assert swarm.landed("half.txt") == "half\n"
