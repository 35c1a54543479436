"""One real CLI reviews the other's work."""

import pytest

from tests.agents.script import Say, Shell, Write
from tests.agents.swarm import FINISH, by_attempt, only
from tests.support.swarm import task

pytestmark = pytest.mark.agents


def reviews(request):
    if request.text.count("swarmlead notify lead") > 2:
        return Say()
    verdict = "critical: a.txt:1 is a draft" if "+draft" in request.text else "clean"
    return Shell(f'swarmlead notify lead "REVIEW: {verdict}"')


@only("claude")
def test_findings_of_the_other_vendor_reach_the_author(swarm, account, new_account):
    reviewer = new_account({"claude": "codex", "codex": "claude"}[account.kind], "other")
    account.script(by_attempt([Shell("echo draft > a.txt"), Say()], [Shell("rm a.txt"), *FINISH]))
    reviewer.script(reviews)
    swarm.plan(account, reviewer, tasks=[task("a", agent=account.kind)], review="lane")
    swarm.cli("run", "--no-wait")
    assert [(each["state"], each["by"]) for each in swarm.facts("reviewed")] == [
        (state, f"{reviewer.kind}@other") for state in ("critical", "clean")
    ]
    assert "a.txt:1 is a draft" in account.requests[-1].text
    assert swarm.landed("a.txt") == "a\n"


def test_claude_reviews_without_its_editing_tools(swarm, claude, codex):
    codex.script(*FINISH)
    claude.script(Write("notes.md", "Mine.\n"), reviews)
    swarm.plan(codex, claude, review="lane")
    swarm.cli("run", "--no-wait")
    assert [each["state"] for each in swarm.facts("reviewed")] == ["clean"]
