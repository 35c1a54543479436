"""Tokens, cost and their limits with the real CLIs, through `swarmlead run`."""

import json
import shlex

import pytest

from tests.agents.script import Say, Shell, Write
from tests.agents.swarm import FINISH, NOTES, by_attempt, only
from tests.support.swarm import task

pytestmark = [pytest.mark.agents, pytest.mark.full]


def samples(swarm, unit):
    return [each for each in swarm.events("resource_sample") if each["unit"] == unit]


def costs_that_claude_printed(swarm):
    """The last cumulative total of each attempt."""
    logs = swarm.folder.glob("analysis_results/delegations/*/output.log")
    attempts = ([json.loads(line) for line in log.read_text().splitlines()] for log in logs)
    return [
        [event["total_cost_usd"] for event in events if "total_cost_usd" in event][-1]
        for events in attempts
    ]


def raise_the_limit(swarm, output):
    program, *arguments = shlex.split(output.rpartition("; run: ")[2].splitlines()[0])
    assert (program, arguments[0], "amend" in arguments) == ("swarmlead", "ledger", True)
    # Away from a terminal, an amendment needs the developer's words.
    (note := swarm.shared / "note.txt").write_text("Raise the limit.\n")
    swarm.cli(*arguments, "--human-note", note)


@pytest.mark.parametrize(
    ("account", "limits"), [("claude", {"tokens": 10**9}), ("codex", None)], indirect=["account"]
)
def test_tokens_and_cost_are_observed_samples_counted_once(swarm, account, limits):
    account.script(by_attempt([Shell("true"), Shell(NOTES), Say()], FINISH))
    swarm.plan(account, limits=limits)

    swarm.cli("run")

    tokens = samples(swarm, "tokens")
    values = [sample["value"] for sample in tokens]
    assert values == sorted(values)
    assert values[-1] == swarm.status()["usage"]["tokens"] == 1050 * len(account.requests)
    assert {sample["trust"] for sample in tokens} == {"observed"}
    if account.kind == "codex":
        assert (samples(swarm, "USD"), swarm.status()["usage"]["cost_usd"]) == ([], None)
    else:
        cost = samples(swarm, "USD")[-1]
        assert cost["value"] == pytest.approx(sum(costs_that_claude_printed(swarm)))
        assert (cost["value"] > 0, cost["trust"]) == (True, "observed")


def test_a_spend_limit_stops_a_lane_in_mid_turn_until_it_is_amended(swarm, claude):
    endless = [Write("half.txt", "half\n"), Shell("sleep 0.1", input_tokens=50_000)]
    claude.script(by_attempt(endless, FINISH))
    swarm.plan(claude, limits={"spend_usd": 1}, max_attempts=1)

    stopped = swarm.cli("run", "--no-wait", code=3)
    asked = len(claude.requests)
    swarm.cli("run", "--no-wait", code=3)

    assert swarm.ends("reason", "charged") == [("limit", False)]
    assert len(claude.requests) == asked
    assert "spend_usd is over its ceiling" in swarm.task_status()["reason"]
    raise_the_limit(swarm, stopped.stdout)
    swarm.cli("run", "--no-wait")
    assert swarm.landed("half.txt") == "half\n"


@only("codex")
@pytest.mark.soak
def test_a_token_limit_holds_the_next_task_and_a_waiting_lead_sees_the_amendment(swarm, account):
    def later(request):
        name = "b" if "# T-b," in request.text else "a"
        return Say() if f"touch {name}.txt" in request.text else Shell(f"touch {name}.txt")

    account.script(Shell("touch a.txt"), Say(input_tokens=100_000), later)
    swarm.plan(account, tasks=[task("a"), task("b", needs=["a"])], limits={"tokens": 50_000})
    run = swarm.start()

    swarm.wait_for("parked")

    assert swarm.facts("launch", task="T-b") == []
    raise_the_limit(swarm, swarm.cli("status").stdout)
    assert swarm.exit_code(run) == 0
