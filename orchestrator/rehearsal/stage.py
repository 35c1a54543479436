"""Where the rehearsal's `swarmlead run` runs: in the background, or in a Herdr pane."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.herdr.client import Herdr, HerdrError
from orchestrator.herdr.panes import close_pane, locate, open_pane, run_in
from orchestrator.model.pane import Pane
from orchestrator.system.processes import own_command

_RUN = own_command("orchestrator", "run", "--no-wait")


class Background:
    def __init__(self, repo: Path, env: Mapping[str, str]) -> None:
        self._run = subprocess.Popen(
            _RUN,
            cwd=repo,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )

    def exit_code(self) -> int | None:
        return self._run.poll()


class InPane:
    def __init__(self, herdr: Herdr, repo: Path, env: Mapping[str, str], scratch: Path) -> None:
        self._herdr, self._exit_file, ticket = herdr, scratch / "exit-code", scratch / "ticket"
        self.pane = open_pane(herdr, os.environ["HERDR_PANE_ID"], repo, "rehearsal lead", ticket)
        # Those that the rehearsal's leads opened, and did not live to close.
        self.more_panes: list[Pane] = []
        script = '"$@"; echo $? > "$0.new"; mv "$0.new" "$0"'
        run_in(
            herdr, self.pane, ["/bin/sh", "-c", script, str(self._exit_file), *_RUN], env, ticket
        )

    def exit_code(self) -> int | None:
        return int(self._exit_file.read_text()) if self._exit_file.exists() else None

    def prompt(self, text: str) -> bool:
        """Send the lead a prompt as herdr-peers would. It fails until Herdr notices the lead."""
        herdr = os.environ.get("HERDR_BIN_PATH") or "herdr"
        command = [herdr, "agent", "prompt", locate(self._herdr, self.pane) or self.pane.id, text]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def close(self) -> None:
        with suppress(HerdrError):
            for pane in (self.pane, *self.more_panes):
                close_pane(self._herdr, pane)
