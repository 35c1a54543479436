"""Runs this process as a member of a plan's succession, with the parts that the plan needs."""

from collections.abc import Mapping

import anyio

from orchestrator.core.facts import ReleaseReason
from orchestrator.herdr.own_pane import OwnPane, entered
from orchestrator.herdr.terminal import HerdrTerminal
from orchestrator.lead.leadership import Leadership
from orchestrator.lead.log import log_to
from orchestrator.lead.member import Member
from orchestrator.lead.roster import MemberOptions
from orchestrator.plan.records import PlanRecords
from orchestrator.system.waiting import first_error
from orchestrator.system.wakeup import Wakeup, journal_wakeups
from orchestrator.views.watch.display import GATHER_SECONDS, Display


def run_member(records: PlanRecords, options: MemberOptions, display: Display) -> ReleaseReason:
    """Lead or stand by in the foreground, until the plan has a result."""
    with entered() as pane, display:
        return serve(records, options, display, pane)


def serve(
    records: PlanRecords,
    options: MemberOptions,
    display: Display | None,
    pane: OwnPane | None,
    *,
    stopping: bool = False,
    deputy: bool = False,
) -> ReleaseReason:
    layout, told = records.layout, len(records.history())
    log_to(layout.log_file)
    follows_agent = not (options.how or deputy or layout.host)
    terminal = HerdrTerminal(records, pane, no_wait=options.no_wait, follows_agent=follows_agent)
    leadership = Leadership(records)
    if layout.host:
        # It needs the PostgreSQL driver, which is optional.
        from orchestrator.cluster.leadership import ClusterLeadership

        leadership = ClusterLeadership(records, terminal)
    say = display.say if display else None
    member = Member(
        leadership, terminal, _report, options, say=say, stopping=stopping, deputy=deputy
    )

    def tell_news() -> None:
        nonlocal told
        if display:
            news = records.history(told)
            told += len(news)
            display.show(news)

    async def keep_telling(display: Display) -> None:
        with Wakeup(journal_wakeups(layout.mail)) as wakeup:
            while True:
                await anyio.to_thread.run_sync(tell_news)
                await wakeup.woken(display.patience)
                await anyio.sleep(GATHER_SECONDS * display.has_board)

    async def run() -> ReleaseReason:
        async with anyio.create_task_group() as group:
            if display:
                group.start_soon(keep_telling, display)
            result = await member.run()
            group.cancel_scope.cancel()
        return result

    try:
        result = anyio.run(run)
    except BaseExceptionGroup as group:
        raise first_error(group) from None
    tell_news()
    return result


def _report(records: PlanRecords, secrets: Mapping[str, str]) -> dict[str, str]:
    # It is loaded only for a pull request, so that leads and deputies start sooner.
    from orchestrator.views.report.markdown import pull_request_parts

    return pull_request_parts(records, secrets)
