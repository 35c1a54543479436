"""Runs the lead's real async code on virtual time, in processes that can be frozen or killed."""

import asyncio
import contextvars
import selectors
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import anyio

from orchestrator.system.git import GitBusy, GitError

INSTANT = 0.01
NO_CHECKPOINT = "the checkpoint's ref cannot be moved"
_process = contextvars.ContextVar("process", default=None)


class Killed(BaseException):
    """The process has died in the middle of a blocking call."""


class Process:
    """Tasks that live, freeze and die together."""

    def __init__(self):
        self.dead = self.frozen = False
        self.parked, self.scope = [], anyio.CancelScope()
        # The blocking call that is running takes this long.
        self.busy = 0.0

    async def run(self, work):
        _process.set(self)
        try:
            with self.scope:
                await work()
        finally:
            self.dead = True

    def kill(self):
        self.dead = True
        self.thaw()
        self.scope.cancel()

    def thaw(self):
        self.frozen = False
        while self.parked:
            callback, arguments, context = self.parked.pop()
            asyncio.get_running_loop().call_soon(callback, *arguments, context=context)


def current():
    return _process.get()


class _Selector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        if not (ready := super().select(0)):
            assert timeout is not None, "nothing runs, and nothing will ever wake"
            self.now += timeout
        return ready


class VirtualLoop(asyncio.SelectorEventLoop):
    """It jumps to its next timer when it has nothing to do."""

    def __init__(self):
        self._clock = _Selector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now

    def call_soon(self, callback, *arguments, context=None):
        context = contextvars.copy_context() if context is None else context
        if context.get(_process) is None:
            return super().call_soon(callback, *arguments, context=context)
        return super().call_soon(self._unless_frozen, callback, arguments, context, context=context)

    def _unless_frozen(self, callback, arguments, context):
        if current().frozen:
            current().parked.append((callback, arguments, context))
        else:
            callback(*arguments)


async def _run_blocking(work, *arguments, **_):
    """Stands in for a thread. Other processes run before the call and after it."""
    process = current()
    await asyncio.sleep(INSTANT)
    process.busy = 0.0
    try:
        if process.dead:
            raise Killed
        result = work(*arguments)
    except Killed:
        process.kill()
        await anyio.sleep_forever()
    except Exception:
        await asyncio.sleep(process.busy)
        raise
    await asyncio.sleep(process.busy)
    return result


def move_checkpoint(world, what, guard, move):
    """It may fail, or its process may die just before the ref moves or just after."""
    current().busy += 0.5
    if world.is_out(what, f"checkpoint of {what} failed"):
        current().busy += 3
        raise world.random.choice([GitBusy, GitError])(("update-ref",), NO_CHECKPOINT)
    is_cut_short = world.strikes(f"checkpoint of {what} cut short", 0.03)
    if not is_cut_short or world.random.random() < 0.5:
        with guard():
            move()
    if is_cut_short:
        raise Killed


def _save_records(world, _layout, git, *_, **__):
    move = partial(setattr, world, "saved_facts", len(world.journal))
    move_checkpoint(world, "records", git.guard, move)


@contextmanager
def virtual_machine(world):
    clock = SimpleNamespace(monotonic=world.loop.time)
    replacements = {
        "anyio.to_thread.run_sync": _run_blocking,
        "time.time": lambda: world.now,
        "os.fsync": lambda _: None,
        "orchestrator.lead.fence.end_marked": lambda _: None,
        "orchestrator.cluster.hosts.uptime": lambda: world.now,
        "orchestrator.workspace.workspaces.time": clock,
        "orchestrator.workspace.base_branch.BaseBranch._squashes": lambda *_: False,
        "orchestrator.lead.record_checkpoints.time": clock,
        "orchestrator.lead.record_checkpoints.file_stamp": lambda _: len(world.journal),
        "orchestrator.plan.checkpoint.save": partial(_save_records, world),
        # A history lasts many hours, so the lead polls less often than it really does.
        "orchestrator.lead.term.BEAT": 600,
        "orchestrator.lead.record_checkpoints.BEAT": 600,
        "orchestrator.lead.term._SAFETY_POLL": 600,
        "orchestrator.cluster.hosts._SURVEY_EVERY": 60,
    }
    with ExitStack() as stack:
        for name, value in replacements.items():
            stack.enter_context(patch(name, value))
        yield
