"""From one sentence to a finished branch, with a real CLI as the planner."""

import re
import tomllib

import pytest

from tests.agents.accounts import CLI_FOLDER, search_path
from tests.agents.script import Fail, Plan, Say, Shell, UsageLimit, Verdict
from tests.support.swarm import BIN, task

pytestmark = pytest.mark.agents
full = pytest.mark.full

SPY = "cat README.md; touch planted || echo write-$((1 + 1))-refused"


def planned(name, needs=(), **fields):
    return task(name, needs, **{"brief": f"Write {name}.txt", **fields})


def does_its_task(request):
    if "# Review of T-" in request.text:
        return Verdict()
    name = re.findall(r"# T-(\w+), attempt", request.text)[-1]
    return Say() if "was-written" in request.text else Shell(f"echo was-written > {name}.txt")


def as_a_new_user(swarm, account):
    """Only this CLI is installed, and the shell has its login."""
    (folder := swarm.root / "bin").mkdir()
    (folder / account.kind).symlink_to(CLI_FOLDER / account.kind)
    path = search_path(BIN).replace(str(CLI_FOLDER), str(folder))
    swarm.env |= account.env | {"PATH": path}


@pytest.mark.parametrize("account", ["claude", pytest.param("codex", marks=full)], indirect=True)
@pytest.mark.parametrize("new_account", ["key"], indirect=True)
def test_one_command_leads_from_a_goal_to_a_branch(swarm, account):
    as_a_new_user(swarm, account)
    if account.kind == "claude":
        # `init` only offers a key that the shell exports, so this login is in the CLI's settings.
        (folder := swarm.root.joinpath(account.env["CLAUDE_CONFIG_DIR"])).mkdir()
        (folder / "settings.json").write_text(f'{{"apiKeyHelper": "echo {account.credential}"}}')
        del swarm.env["ANTHROPIC_API_KEY"]
    first = (planned("a", ["b"], gates=["no-such-checker a.txt"]), planned("b", ["a"]))
    second = Plan(tasks=(planned("a"),), questions=("Is b wanted?",))
    account.script(Shell(SPY), Plan(tasks=first), second, does_its_task)

    said = swarm.cli("plan", "Write a file", "--run").stdout

    sent_back = account.requests[2].text
    assert "A project." in sent_back and "write-2-refused" in sent_back
    assert "a cycle; remove one link" in sent_back and "no program no-such-checker" in sent_back
    # It has gone on with its conversation, in which the brief is only once.
    assert sent_back.count("## Your job") == 1
    assert "gate: test -f a.txt" in said and "Step 1" in said and "1. Is b wanted?" in said
    written = tomllib.loads((swarm.repo / "swarm.toml").read_text())
    assert (written["goal"], len(written["tasks"])) == ("Write a file", 1)
    assert swarm.status()["state"] == "done"
    assert swarm.git("diff", "--name-only", "main", "swarm/repo").split() == ["a.txt"]


@full
@pytest.mark.parametrize("account", ["gemini", "opencode", "copilot"], indirect=True)
def test_an_acp_agent_plans_too(swarm, account):
    # Gemini ends a turn in which some text is repeated.
    code = "Write `" + "".join(f"{{{number}}}" for number in range(300)) + "` into a.txt"
    account.script(Plan(tasks=(planned("b", ["b"]),)), Plan(tasks=(planned("b", brief=code),)))
    swarm.plan(account)
    swarm.cli("plan", "Write a file")
    assert tomllib.loads((swarm.repo / "swarm.toml").read_text())["tasks"][1]["brief"] == code
    assert account.requests[-1].text.count("## Your job") == 1


@full
def test_a_problem_moves_to_the_next_account_and_a_limit_to_another_vendor(swarm, new_account):
    refused, spent, spare = (new_account("claude", name) for name in ("refused", "spent", "spare"))
    refused.script(Fail("unauthorized"))
    spent.script(UsageLimit())
    (other := new_account("codex")).script(Plan(tasks=(planned("b"),)))
    swarm.plan(refused, spent, spare, other, max_attempts=1)
    said = swarm.cli("plan", "Write a file").stdout
    assert "claude@refused cannot plan: login" in said
    assert "claude@spent cannot plan: usage_limit" in said
    assert (len(spare.requests), len(other.requests)) == (0, 1)
