"""Remembers what the test command gave on a tree, which the next landing has as its base."""

import hashlib
import json
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.core.results import RunResult
from orchestrator.plan.layout import Layout
from orchestrator.settings.model import Settings
from orchestrator.system import trees
from orchestrator.system.files import file_stamp, read_json, write_json

_INPUTS = {"test", "install", "setup", "workdir", "copied", "sandbox"}
# These differ between a lead and its successor, and say nothing about the code.
_OF_THE_SESSION = re.compile(
    r"(SWARMLEAD|HERDR|SSH|XDG_SESSION)_.*|TERM.*|TMUX.*|(OLD)?PWD|SHLVL|_|COLUMNS|LINES|WINDOWID"
)


class RememberedResults:
    def __init__(self, layout: Layout) -> None:
        home, self._repo = layout.home, layout.repo
        self._folder, self._worked = home / "results", home / "working-test.json"
        self._expected: Counter[str] = Counter()
        self._news = threading.Condition()

    def get(self, tree: str, settings: Settings) -> RunResult | None:
        stored = read_json(self._file(tree, settings))
        return RunResult(**stored) if stored else None

    def put(self, tree: str, settings: Settings, result: RunResult) -> None:
        write_json(self._file(tree, settings), result._asdict())
        with self._news:
            self._news.notify_all()

    def note_working(self, command: str, commit: str) -> None:
        """Note, for as long as the plan lasts, that the command could guard this commit."""
        write_json(self._worked, {command: commit})

    def working_since(self, command: str) -> str | None:
        commit: str | None = (read_json(self._worked) or {}).get(command)
        return commit

    def forget(self) -> None:
        trees.remove(self._folder)

    @contextmanager
    def expecting(self, tree: str) -> Iterator[None]:
        """Tell those who need this tree's result that it may come during the block."""
        with self._news:
            self._expected[tree] += 1
        try:
            yield
        finally:
            with self._news:
                self._expected -= Counter([tree])
                self._news.notify_all()

    def wait_for(
        self, tree: str, settings: Settings, check: Callable[[], None]
    ) -> RunResult | None:
        """Return the result, or None once nobody is getting it. `check` raises to end the wait."""
        # A task that undoes the one ahead of it would wait for that one, and the other way round.
        deadline = time.monotonic() + settings.gate_timeout
        with self._news:
            while (result := self.get(tree, settings)) is None and self._expected[tree]:
                if time.monotonic() > deadline:
                    break
                self._news.wait(0.2)
                check()
        return result

    def _file(self, tree: str, settings: Settings) -> Path:
        env = {name: v for name, v in os.environ.items() if not _OF_THE_SESSION.fullmatch(name)}
        copies = [file_stamp(self._repo / name) for name in settings.copied]
        inputs = json.dumps(
            [tree, settings.model_dump(include=_INPUTS), env, copies], sort_keys=True
        )
        return self._folder / f"{hashlib.sha256(inputs.encode()).hexdigest()}.json"
