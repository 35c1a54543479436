"""The live page shows what the real CLIs say and do."""

import pytest

from orchestrator.agents.registry import BUILT_IN
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.web.views import LiveViews, View
from tests.agents.script import Say, Shell
from tests.support.reports import text_of

pytestmark = [pytest.mark.agents, pytest.mark.full]


@pytest.mark.parametrize("account", BUILT_IN, indirect=True)
def test_a_conversation_has_the_agents_calls_their_output_and_its_words(swarm, account):
    account.script(Shell("echo a > a.txt; expr 6000 + 54"), Say("It is <b>written</b>."))
    swarm.plan(account)
    swarm.cli("run", "--no-wait")
    views = LiveViews(PlanRecords(Layout(swarm.folder)))
    turns = views.regions(View("task", "token", "a"))["conversation"].split("<li ")[1:]
    shown = [(turn.split('"')[1], text_of(turn)) for turn in turns]
    for kind, words in (("call", "expr 6000"), ("output", "6054"), ("words", "<b>written</b>")):
        assert [text for each, text in shown if each == kind and words in text], shown
    assert not [text for _, text in shown if '{"' in text]
