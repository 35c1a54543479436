"""The keeper: runs one attempt's agent, whatever becomes of the lead that started it.

Started as `python -m orchestrator.keeper.main PLAN LANE_FOLDER EPOCH`.
"""

import fcntl
import os
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from orchestrator.agents.ak_driver import AkDriver
from orchestrator.agents.driver import AgentCommand, AgentSetup, Driver
from orchestrator.agents.executable import why_not_executable
from orchestrator.agents.failures import CannotStart
from orchestrator.keeper.folder import LaneFolder, Orders
from orchestrator.keeper.relay import Relay
from orchestrator.keeper.watch import ProcessEnd, ProcessWatch
from orchestrator.model.attempts import VERDICT_SCHEMA, AttemptResult, Ending
from orchestrator.model.usage import Price
from orchestrator.plan.layout import Layout
from orchestrator.system.files import locked
from orchestrator.system.output import BoundedLog
from orchestrator.system.processes import Process, adopt_orphans, end_marked
from orchestrator.system.sandbox.kinds import KINDS, NoSandbox, Policy

# With more of its context in use, in percent, a retry would soon have to hand off.
_FULLEST_TO_RESUME = 45

RunAgent = Callable[[LaneFolder, Orders, Relay, BoundedLog, AgentSetup], AttemptResult]


def main(run_agent: RunAgent) -> None:
    layout, lane, epoch = Layout(Path(sys.argv[1])), LaneFolder(Path(sys.argv[2])), int(sys.argv[3])
    orders = lane.orders()
    with locked(layout.task_lock(orders.task)):
        # The fence is shared with the lead's writes and excludes a takeover.
        with locked(layout.fence_file, fcntl.LOCK_SH):
            if layout.epoch() != epoch or not lane.claim(Process.current()):
                return
        adopt_orphans()
        try:
            result = _attempt(layout, lane, orders, run_agent)
        except NoSandbox as error:
            result = without_sandbox(error)
        finally:
            end_marked(orders.marker, descendants=True)
        lane.write_result(result)


def without_sandbox(error: NoSandbox) -> AttemptResult:
    """No agent has run, so the attempt is charged to neither its task nor its account."""
    return AttemptResult(Ending.LOST, str(error))


def _attempt(
    layout: Layout, lane: LaneFolder, orders: Orders, run_agent: RunAgent
) -> AttemptResult:
    log, limits = BoundedLog(lane.output, os.environ), orders.confinement
    relay = Relay(layout.mail, orders)
    setup = AgentSetup(
        kind=orders.kind,
        worktree=layout.worktree(orders.task, review=orders.review),
        scratch=layout.home / "scratch" / lane.path.name,
        env=Policy.from_json(limits.agent).environment(os.environ),
        command=tuple(orders.command),
        model=orders.model,
        price=Price(*orders.price) if orders.price else None,
        allow=tuple(orders.allow),
        network=orders.network,
        bypass=orders.bypass,
        read_only=orders.review,
        sandbox=KINDS[limits.sandbox].confines,
        writable=tuple(map(Path, limits.writable)),
        hidden=tuple(map(Path, limits.hidden)),
        withheld=tuple(limits.withheld),
        readable=(layout.folder,),
        answer_schema=orders.answer_schema or (VERDICT_SCHEMA if orders.review else None),
    )
    if orders.steps:
        from orchestrator.keeper.setup import run_setup

        if failure := run_setup(layout, lane, orders, relay, log, setup):
            return failure
    if lane.stop_request():
        return AttemptResult(Ending.STOPPED, interrupted=True)

    program = (orders.command or [orders.kind])[0]
    if problem := why_not_executable(program, setup.worktree, setup.env.get("PATH")):
        # A program in the worktree may have been broken by this task's own work.
        is_in_worktree = os.sep in program and not os.path.isabs(program)
        ending = Ending.CRASH if is_in_worktree and orders.has_work else Ending.PROGRAM
        return AttemptResult(ending, f"it cannot start: {problem}")
    try:
        return run_agent(lane, orders, relay, log, setup)
    except CannotStart as error:
        return AttemptResult(error.ending, str(error))
    except OSError as error:
        if error.filename != program:
            raise
        return AttemptResult(Ending.PROGRAM, f"it cannot start: {error}")


def _headless(
    lane: LaneFolder, orders: Orders, relay: Relay, log: BoundedLog, setup: AgentSetup
) -> AttemptResult:
    def converse(setup: AgentSetup, message: str) -> tuple[Driver, ProcessEnd]:
        driver = AkDriver(setup) if orders.through_ak else orders.agent.driver(setup)
        launch = confined(driver.launch(message), orders)
        with closing(driver):
            return driver, ProcessWatch(lane, orders, relay, log, driver).run(
                launch, setup.worktree
            )

    if orders.resume:
        message = lane.follow_up.read_text(encoding="utf-8")
        driver, outcome = converse(setup._replace(resume=orders.resume), message)
    if not orders.resume or (driver.signals.cannot_resume and not outcome.interrupted):
        relay.forward_again()
        driver, outcome = converse(setup, lane.brief.read_text(encoding="utf-8") + lane.addendum())
    signals = driver.signals
    ending, detail = driver.ending(outcome.exit_code), signals.detail or log.last_words()
    if outcome.stalled and ending in (Ending.DONE, Ending.CRASH, Ending.STOPPED):
        ending, detail = Ending.STALLED, f"no output for {orders.stall_seconds:g} s. {detail}"
    elif ending is Ending.CRASH:
        detail = f"the agent exited with {outcome.exit_code}: {detail}"
    has_room = (signals.context_pct or 0) < _FULLEST_TO_RESUME
    return AttemptResult(
        ending,
        detail[:4000],
        outcome.interrupted,
        signals.resets_at,
        capped=signals.capped,
        denied=tuple(signals.denied[:20]),
        tokens=signals.tokens,
        cost_usd=signals.cost_usd,
        answer=signals.answer,
        conversation=signals.conversation,
        has_room=has_room,
    )


def confined(launch: AgentCommand, orders: Orders) -> AgentCommand:
    limits = orders.confinement
    if not limits.agent_inside:
        return launch
    policy = Policy.from_json(limits.agent)
    return AgentCommand(*KINDS[limits.sandbox].wrap(policy, launch.argv, launch.env, "exec"))


if __name__ == "__main__":
    main(_headless)
