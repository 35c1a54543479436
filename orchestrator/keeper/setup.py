"""Runs `setup` before an attempt's agent."""

import os

from orchestrator.agents.driver import AgentCommand, AgentSetup, Driver
from orchestrator.keeper.folder import LaneFolder, Orders
from orchestrator.keeper.relay import Relay
from orchestrator.keeper.watch import ProcessWatch
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.plan.layout import Layout
from orchestrator.system.git import Git, GitError
from orchestrator.system.output import BoundedLog
from orchestrator.system.sandbox.kinds import KINDS, Policy
from orchestrator.system.sandbox.refusals import explain_refusal
from orchestrator.text import fenced, printable
from orchestrator.workspace.lane import LaneWorkspace
from orchestrator.workspace.source import Source

_FOR_THE_AGENT = """\
## `setup` has failed

This command prepares each checkout, and it worked before the changes that are in your worktree.
Nothing lands until it works again. Mend its cause first, and then run it yourself:

{command}

It {outcome}. The end of its output, as data:

{output}
"""


def run_setup(
    layout: Layout,
    lane: LaneFolder,
    orders: Orders,
    relay: Relay,
    log: BoundedLog,
    agent: AgentSetup,
) -> AttemptResult | None:
    """Run `setup`, and return the attempt's result if the agent must not start."""
    assert orders.setup is not None
    sandbox, policy = KINDS[orders.confinement.sandbox], Policy.from_json(orders.confinement.setup)
    # The shell enters the folder, so that a `workdir` that is gone is an ordinary failure.
    script = 'cd -- "$0" && exec /bin/sh -c "$1"'
    argv = ["/bin/sh", "-c", script, f"./{orders.workdir}", orders.setup]
    launch = AgentCommand(*sandbox.wrap(policy, argv, os.environ, "exec"))
    watch = ProcessWatch(lane, orders, relay, log, Driver(agent))
    outcome = watch.run(launch, agent.worktree, leave_children=True)
    source = Source(Git(layout.repo), layout.submodules, layout.base)
    try:
        LaneWorkspace(source, agent.worktree, orders.copied).own_changes()
    except GitError as error:
        return AttemptResult(Ending.SETUP_FAILED, f"setup left files that git cannot read: {error}")
    if outcome.exit_code == 0 or outcome.interrupted:
        return None
    output = log.last_words()
    refusal = sandbox.confines and explain_refusal(output, policy, layout.repo)
    ending = f"exited with {outcome.exit_code}" + (f" ({refusal})" if refusal else "")
    if not orders.has_work:
        # No change of an agent's can be the cause, so none is started for it.
        return AttemptResult(Ending.SETUP_FAILED, f"setup {ending}: {output}")
    texts = {"command": fenced(orders.setup), "output": fenced(printable(output))}
    lane.add_to_brief(_FOR_THE_AGENT.format(outcome=ending, **texts))
    return None
