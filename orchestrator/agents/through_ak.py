"""Drives an agent that only `ak run` knows how to start."""

import json
from contextlib import suppress

from orchestrator.agents.driver import Driver
from orchestrator.agents.fields import table, text
from orchestrator.model.attempts import Ending

# The CLI, its login, its key or its profile is missing.
_EXIT_NO_ACCOUNT = 3


class AkDriver(Driver):
    def read_line(self, line: bytes) -> None:
        with suppress(ValueError, RecursionError):
            self.signals.detail = text(table(json.loads(line)).get("error"))

    def ending(self, exit_code: int | None) -> Ending:
        return Ending.LOGIN if exit_code == _EXIT_NO_ACCOUNT else super().ending(exit_code)
