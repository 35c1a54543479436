"""Carries out the core's effects side by side, and reports how each has ended."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from orchestrator.core import commands, events, facts
from orchestrator.core.events import Emit
from orchestrator.core.rules import account_named
from orchestrator.errors import Unavailable
from orchestrator.lead.lanes.leases import AccountTaken
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.lead.term_services import TermServices
from orchestrator.system.waiting import in_thread


class Effects:
    def __init__(
        self,
        services: TermServices,
        group: anyio.abc.TaskGroup,
        emit: Emit,
        read_letters: Callable[[], Awaitable[None]],
    ) -> None:
        self._services, self._state, self._local = services, services.state, services.local
        self._group, self._emit, self._read_letters = group, emit, read_letters
        self._following: list[anyio.CancelScope] = []

    def start(self, command: commands.Effect) -> None:
        """Start an effect. What must follow the order of the core's commands is done at once."""
        landing, scope = self._services.landing, anyio.CancelScope()
        match command:
            case commands.Land():
                landing.begin(command)
            case commands.Check(task):
                landing.begin_check(task)
            case commands.StopCheck():
                landing.stop_check(command)
            case commands.CancelLanding(task):
                landing.cancel(task)
            case commands.EndLanding(task):
                landing.end(task)
            case commands.Follow():
                self._following.append(scope)
        self._group.start_soon(self._run, command, scope)

    def stop_following(self) -> None:
        while self._following:
            self._following.pop().cancel()

    async def _run(self, command: commands.Effect, scope: anyio.CancelScope) -> None:
        with scope:
            if event := await self._outcome_of(command):
                await self._emit(event)

    async def _outcome_of(self, command: commands.Effect) -> events.Event | None:
        services = self._services
        match command:
            case commands.Probe(account, fresh):
                read = partial(self._local.environment.reading, account, fresh=fresh)
                if (reading := await in_thread(read)).verdict is None:
                    return events.Probed(account, reading)
                pick = await in_thread(services.leases.pick, account)
                return events.Probed(account, reading, pick)
            case commands.RunLane(launch, task):
                result = await services.hosts.run(launch, task)
                # What the lane said before it ended must not be taken for stale.
                await self._read_letters()
                return events.LaneEnded(task.id, result)
            case commands.Retire(launch):
                await in_thread(services.leases.release, launch, self._local.fence)
                if spent := [one for one in services.spent_panes() if one.lane == launch.address]:
                    await in_thread(self._local.attempts.interactive.close, spent)
            case commands.Survey():
                return await in_thread(services.branch.survey, command)
            case commands.LookAtBase():
                return await in_thread(services.branch.look_at_base, command)
            case commands.Publish():
                return events.Noted(await in_thread(services.publish, command))
            case commands.LookAtPullRequest():
                return await in_thread(services.look_at_pull_request, command)
            case commands.TaskEffect():
                return await self._work_on_task(command)
        return None

    async def _work_on_task(self, command: commands.TaskEffect) -> events.Event:
        task, hosts, redact = command.task, self._services.hosts, self._local.environment.redact
        try:
            if known := self._state.tasks.get(task):
                await in_thread(hosts.bring, known)
            event = await self._task_outcome_of(command)
            match event:
                case events.Finished(fact=facts.Proposed(intent=intent)):
                    await in_thread(hosts.share, intent.commit)
                case events.Finished(staged=str(work)):
                    await in_thread(hosts.share, work)
        except Unavailable as busy:
            return events.Contended(task, redact(str(busy))[:500])
        except AccountTaken as error:
            assert isinstance(command, commands.Prepare)
            account = account_named(command.launch.account)
            return events.Contended(task, str(error), account, error.retry_in)
        except EXPECTED_ERRORS as error:
            setback = facts.Setback(task=task, reason=redact(str(error))[:2000])
            return events.Finished(task, setback)
        return event

    async def _task_outcome_of(self, command: commands.TaskEffect) -> events.Event:
        services, task = self._services, command.task
        fact: facts.Fact | None
        match command:
            case commands.Land():
                return await services.landing.prepare(command)
            case commands.Check(base=base, same=same):
                return await services.landing.check(task, base, same)
            case commands.Conclude(base=base):
                return await services.landing.conclude(task, base)
            case commands.Close():
                return await services.landing.close(task)
            case commands.Prepare(_, launch, spent):
                fact = await in_thread(self._prepare, launch, [*spent, *self._ended()])
            case commands.WritePacket(_, handoff):
                fact = await services.lanes.write_packet(handoff)
            case commands.Recheck(_, landing, intent):
                fact = await in_thread(services.progress.recheck, task, landing, intent)
            case commands.Follow():
                if not (fact := await in_thread(services.progress.before_launch, task)):
                    await in_thread(services.progress.start, task)
                    fact = await services.children.follow(task, self._emit)
        return events.Finished(task, fact) if fact else events.Prepared(task)

    def _ended(self) -> list[facts.Launch]:
        """Return the lanes whose lease a launch would otherwise find taken for a moment."""
        held, in_use = self._services.leases.held(), self._state.launches_in_use()
        return [one for one in held if one.address in self._state.launches and one not in in_use]

    def _prepare(self, launch: facts.Launch, ended: list[facts.Launch]) -> facts.Waiting | None:
        progress, leases, fence = self._services.progress, self._services.leases, self._local.fence
        if waiting := progress.before_launch(launch.task):
            return waiting
        self._services.hosts.prepare(launch)
        for earlier in ended:
            leases.release(earlier, fence)
        leases.acquire(launch)
        if waiting := progress.count_dispatch(launch.task):
            leases.release(launch, fence)
        return waiting
