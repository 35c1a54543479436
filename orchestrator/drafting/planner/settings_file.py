"""Adds a draft to `swarm.toml`, and leaves the rest of that file as it is."""

import codecs
import re
import stat
import tomllib
from pathlib import Path
from typing import Any

import tomlkit

from ledger.files import staged
from orchestrator.drafting.draft import NO_BRIEF, placeholder_lines, toml_prose, toml_value
from orchestrator.drafting.planner.answer import Draft, PlannedTask
from orchestrator.drafting.planner.toml_statements import is_remark, sections
from orchestrator.errors import BadInput, WrongState
from orchestrator.settings.file import read_toml
from orchestrator.settings.model import PLACEHOLDER, Settings
from orchestrator.settings.validation import settings_from

_TASKS_KEY = re.compile(r"""\s*["']?tasks["']?\s*=""")
# `init` writes this example with the package's folder in it.
_EXAMPLE_TOUCHES = re.compile(r'# touches = \["(.*)src/", "\1tests/"\]')


class SettingsFile:
    """The file as it was when it was read, less the placeholder task of `init`."""

    def __init__(self, path: Path) -> None:
        self.path, self.replaced = path, list[str]()
        # This explains a file that is missing, too large or no TOML.
        read_toml(path)
        self._content = path.read_bytes()
        text = re.sub(r"\r(?!\n)", "\n", self._content.decode("utf-8-sig"))
        self._newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
        text += "" if text.endswith("\n") else self._newline
        self._top, *tables = sections(text)
        self._tables = [each for table in tables for each in self._unless_placeholder(table)]
        self.settings = self._validated("".join([*self._top, *self._tables]))

    def settings_with(self, draft: Draft) -> Settings:
        """Raise `BadInput`, with a line for each mistake, if the draft does not fit."""
        return self._validated(self._text_with(draft))

    def has_changed(self) -> bool:
        return not self.path.is_file() or self.path.read_bytes() != self._content

    def write(self, draft: Draft) -> Settings:
        settings, target = self.settings_with(draft), self.path.resolve()
        mark = codecs.BOM_UTF8 if self._content.startswith(codecs.BOM_UTF8) else b""
        with staged(target) as file:
            file.touch(0o600)
            file.write_bytes(mark + self._text_with(draft).encode())
            file.chmod(stat.S_IMODE(target.stat().st_mode))
            if self.has_changed():
                raise WrongState(f"{self.path.name} is being edited")
        return settings

    def _top_level(self, draft: Draft) -> dict[str, Any]:
        """Return the settings that a draft adds above the first table."""
        # A goal heads every brief, and this one would mislead the tasks that were there before.
        is_first = not (self.settings.goal or self.settings.tasks)
        added: dict[str, Any] = {"goal": draft.goal} if is_first and draft.goal.strip() else {}
        # It would also widen what the developer's own tasks may be granted.
        has_own = self.settings.tasks or "scope" in self.settings.model_fields_set
        return added | ({"scope": draft.scope} if draft.scope and not has_own else {})

    def _text_with(self, draft: Draft) -> str:
        top, tables = list(self._top), list(self._tables)
        after = max((n + 1 for n, each in enumerate(top) if not is_remark(each)), default=0)
        added = self._top_level(draft).items()
        top[after:after] = [self._in_our_lines(_pair(key, value)) for key, value in added]
        inline = next((n for n, each in enumerate(top) if _TASKS_KEY.match(each)), None)
        if inline is not None:
            top[inline] = self._in_our_lines(_extended(top[inline], draft))
            return "".join([*top, *tables])
        before = "".join([*top, *tables])
        gap = "" if before.endswith(self._newline * 2) else "\n"
        return before + self._in_our_lines(gap + tasks_text(draft))

    def _in_our_lines(self, text: str) -> str:
        return re.sub(r"\r?\n", self._newline, text)

    def _validated(self, text: str) -> Settings:
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise BadInput(f"{self.path.name} would not be valid TOML: {error}") from None
        return settings_from(self.path, text, document, to_join=True)

    def _unless_placeholder(self, table: list[str]) -> list[str]:
        """Return the table, or only what the developer has added to it if it is the placeholder."""
        if NO_BRIEF not in "".join(table):
            return table
        match tomllib.loads("".join(table)):
            case {"tasks": [{"id": str(name), "brief": brief}]} if brief == NO_BRIEF:
                self.replaced.append(name)
            case _:
                return table
        ours, kept = placeholder_lines(), []
        for statement in table:
            line = statement.strip()
            is_unfilled = line.startswith(f'gates = ["{PLACEHOLDER}')
            if not (line in ours or not line or is_unfilled or _EXAMPLE_TOUCHES.fullmatch(line)):
                # A key would otherwise become one of the table before.
                kept.append(statement if is_remark(statement) else _commented(statement))
        return kept


def tasks_text(draft: Draft) -> str:
    tables = ("".join(_pair(*each) for each in _keys(task).items()) for task in draft.tasks)
    return "\n".join(f"[[tasks]]\n{table}" for table in tables)


def _keys(task: PlannedTask) -> dict[str, Any]:
    return {key: value for key, value in task.model_dump().items() if value}


def _pair(key: str, value: object) -> str:
    return f"{key} = {toml_prose(value) if isinstance(value, str) else toml_value(value)}\n"


def _extended(statement: str, draft: Draft) -> str:
    """Add to `tasks = [...]`, after which TOML allows no [[tasks]]."""
    document: Any = tomlkit.parse(statement)
    for task in draft.tasks:
        pairs = ", ".join(f"{key} = {toml_value(value)}" for key, value in _keys(task).items())
        document["tasks"].append(tomlkit.value(f"{{ {pairs} }}"))
    return str(document.as_string())


def _commented(statement: str) -> str:
    return re.sub(r"(?m)^(?=.)", "# ", statement)
