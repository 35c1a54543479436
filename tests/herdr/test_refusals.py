"""`run` refuses interactive lanes that could not work, before it makes the plan."""

from tests.herdr.swarm import PANES
from tests.support.swarm import account, task


def test_interactive_lanes_need_herdr_and_the_right_to_ask(swarm):
    swarm.plan([task("a")])
    assert "no Herdr pane" in swarm.cli("run", code=2).stderr
    assert "Herdr pane" in swarm.cli("rehearse", "--herdr", code=2).stderr
    for name, value in (("DEPTH", "1"), ("SCOPE", "elsewhere"), ("FANOUT", "many")):
        env = {**swarm.server.env, f"HERDR_PEERS_{name}": value}
        assert f"HERDR_PEERS_{name}" in swarm.cli("run", code=2, env=env).stderr
    assert swarm.folder is None


def test_an_interactive_codex_account_may_not_pay_by_a_variable(swarm):
    key = {"CODEX_API_KEY": "dummy-key"}
    for on_task, on_account in (({"transport": "interactive"}, {}), ({}, PANES[0])):
        codex = on_account | account("w1", "codex", env=key)
        swarm.write([task("a", **on_task)], accounts=[codex])
        refusal = swarm.cli("run", code=2, env=swarm.server.env).stderr
        assert "in a pane Codex ignores CODEX_API_KEY" in refusal
    assert swarm.folder is None
