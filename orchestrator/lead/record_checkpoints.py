"""Saves the plan's records in git while a lead runs."""

import threading
import time
from collections.abc import Callable

import anyio

from orchestrator.lead.fence import Fence
from orchestrator.lead.log import EXPECTED_ERRORS
from orchestrator.lead.roster import BEAT
from orchestrator.plan import checkpoint
from orchestrator.plan.layout import Layout
from orchestrator.system.files import file_stamp, write_json
from orchestrator.system.processes import Process
from orchestrator.system.waiting import in_thread

# After a checkpoint, the lead rests at least this many seconds, and this many times its length.
_LEAST_REST, _REST_RATIO = 4, 50


class RecordCheckpoints:
    def __init__(self, layout: Layout, warn: Callable[[str], None]) -> None:
        self._layout, self._warn = layout, warn
        self._saved: object = None
        self._saving = threading.Lock()

    def begin(self, fence: Fence, *, is_first: bool) -> None:
        """Note this process, so that whoever restores the folder waits until it is gone."""
        try:
            with fence.held():
                write_json(self._layout.home / "lead.json", {"process": Process.current()})
        except OSError as error:
            self._complain(error)
        if is_first:
            self.save(fence)

    async def keep_up(self, fence: Fence) -> None:
        while True:
            await anyio.sleep(BEAT)
            if file_stamp(self._layout.journal) != self._saved:
                began = time.monotonic()
                await in_thread(self.save, fence)
                await anyio.sleep(max(_LEAST_REST, _REST_RATIO * (time.monotonic() - began)))

    def save(self, fence: Fence, *, prune: bool = False) -> None:
        """Save the records in git. A failure is only a warning."""
        sign = file_stamp(self._layout.journal)
        try:
            with self._saving:
                checkpoint.save(self._layout, fence.git, fence.move_refs, prune=prune)
            self._saved = sign
        except EXPECTED_ERRORS as error:
            fence.check()
            self._complain(error)

    def _complain(self, error: Exception) -> None:
        self._warn(f"the plan's records could not be saved in git: {error}")
