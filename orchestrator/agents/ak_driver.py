"""Drives an agent through `ak run`, which takes a prompt and ends with one line of JSON."""

import json
from contextlib import suppress

from orchestrator.agents.closing_answer import ask_for_answer, closing_answer
from orchestrator.agents.driver import AgentCommand, Driver
from orchestrator.agents.fields import table, text
from orchestrator.model.attempts import Ending
from orchestrator.system.files import write_file

# With 3, the CLI, its login, its key or its profile is missing. The others are faults of `ak`.
_ENDINGS = {2: Ending.PROGRAM, 3: Ending.LOGIN, 70: Ending.PROGRAM}
# `ak` gives the CLI its prompt as one argument, for which Linux allows 128 KiB.
_LONGEST_PROMPT = 120_000
_LONGEST_RESULT, _LAST_WORDS = 65_536, 2000
_MAY_BE_REFUSED = "Commands and writes may be refused here, so answer in this way too."
_IS_CUT = (
    "The middle of this brief is left out. First read all of it in {}. If you cannot, say so, "
    "and do nothing else.\n\n"
)


class AkDriver(Driver):
    def launch(self, brief: str) -> AgentCommand:
        if schema := self.setup.answer_schema:
            brief += f"\n{_MAY_BE_REFUSED} {ask_for_answer(schema)}\n"
        return super().launch(self._as_argument(brief))

    def read_line(self, line: bytes) -> None:
        with suppress(ValueError, RecursionError):
            envelope = table(json.loads(line))
            error, result = text(envelope.get("error")), text(envelope.get("result_text"))
            self.signals.detail = error or result[-_LAST_WORDS:]
            schema = self.setup.answer_schema
            # The end of a text that was cut is not the end of the message.
            if schema and envelope.get("exit") == 0 and len(result) < _LONGEST_RESULT:
                self.signals.answer = closing_answer(result, schema)

    def ending(self, exit_code: int | None) -> Ending:
        return _ENDINGS.get(exit_code or 0) or super().ending(exit_code)

    def _as_argument(self, brief: str) -> str:
        brief = brief.replace("\0", "")
        if len(whole := brief.encode()) <= _LONGEST_PROMPT:
            return brief
        write_file(path := self.setup.scratch / "brief.md", brief)
        half = _LONGEST_PROMPT // 2
        ends = b"\n[...]\n".join([whole[:half], whole[-half:]])
        return _IS_CUT.format(path) + ends.decode(errors="ignore")
