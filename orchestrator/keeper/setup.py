"""Runs `install` and `setup` before an attempt's agent."""

import os
from collections.abc import Callable, Mapping

from orchestrator.agents.driver import AgentCommand, AgentSetup, Driver
from orchestrator.keeper.folder import LaneFolder, Orders
from orchestrator.keeper.relay import Relay
from orchestrator.keeper.watch import ProcessEnd, ProcessWatch
from orchestrator.model.attempts import AttemptResult, Ending
from orchestrator.model.preparation import Preparation
from orchestrator.plan.layout import Layout
from orchestrator.system.git import Git, GitError
from orchestrator.system.output import BoundedLog
from orchestrator.system.sandbox.kinds import KINDS, Policy
from orchestrator.system.sandbox.refusals import explain_refusal
from orchestrator.text import fenced, printable
from orchestrator.workspace.dependencies import Dependencies
from orchestrator.workspace.lane import LaneWorkspace
from orchestrator.workspace.source import Source

_FOR_THE_AGENT = """\
## `{step}` has failed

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
    """Run the steps, and return the attempt's result if the agent must not start."""
    sandbox, policy = KINDS[orders.confinement.sandbox], Policy.from_json(orders.confinement.setup)
    source = Source(Git(layout.repo), layout.submodules, layout.base)
    workspace = LaneWorkspace(source, agent.worktree, orders.copied)
    preparation = Preparation(orders.install, orders.setup, orders.workdir, orders.copied)

    def run(command: str) -> ProcessEnd:
        # The shell enters the folder, so that a `workdir` that is gone is an ordinary failure.
        script = 'cd -- "$0" && exec /bin/sh -c "$1"'
        argv = ["/bin/sh", "-c", script, f"./{orders.workdir}", command]
        launch = AgentCommand(*sandbox.wrap(policy, argv, os.environ, "exec"))
        watch = ProcessWatch(lane, orders, relay, log, Driver(agent))
        return watch.run(launch, agent.worktree, leave_children=True)

    try:
        dependencies, tree = Dependencies(workspace.checkout, preparation), orders.tree or ""
        inherited = dependencies.fit(tree) if (is_first := orders.attempt == 1) else None
        failure = _run_steps(orders.steps, run, dependencies, tree, is_first)
        if failure and not failure[1].interrupted and inherited and inherited.paths:
            # It may be unable to run where it has run before. No agent has been here yet.
            dependencies.remove(inherited)
            steps = orders._replace(install_is_due=True).steps
            failure = _run_steps(steps, run, dependencies, tree, is_first)
        workspace.own_changes()
    except GitError as error:
        return AttemptResult(Ending.SETUP_FAILED, f"setup left files that git cannot read: {error}")
    if failure is None or failure[1].interrupted:
        return None
    (step, outcome), output = failure, log.last_words()
    refusal = sandbox.confines and explain_refusal(output, policy, layout.repo)
    ending = f"exited with {outcome.exit_code}" + (f" ({refusal})" if refusal else "")
    if not orders.has_work:
        # No change of an agent's can be the cause, so none is started for it.
        return AttemptResult(Ending.SETUP_FAILED, f"{step} {ending}: {output}")
    command = orders.setup if step == "setup" else orders.install
    texts = {"command": fenced(command or ""), "output": fenced(printable(output))}
    lane.add_to_brief(_FOR_THE_AGENT.format(step=step, outcome=ending, **texts))
    return None


def _run_steps(
    steps: Mapping[str, str],
    run: Callable[[str], ProcessEnd],
    dependencies: Dependencies,
    tree: str,
    is_first: bool,
) -> tuple[str, ProcessEnd] | None:
    """Return the step that has failed, if one has."""
    for step, command in steps.items():
        # After an agent has been here, what `setup` leaves may be that agent's.
        note = dependencies.begin(step, tree) if step == "install" or is_first else None
        if (outcome := run(command)).exit_code != 0:
            return step, outcome
        if note:
            note()
    return None
