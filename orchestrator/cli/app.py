"""Builds the typer application from the modules in `commands`."""

import os
import re
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.completion import completion_init  # type: ignore[attr-defined]
from typer.core import TyperGroup

from ledger.errors import LedgerError
from orchestrator.cli.commands import mail
from orchestrator.errors import CommandError

# The commands, as the help and docs/commands.md list them.
SECTIONS = {
    "Start here": ["rehearse", "plan", "run", "web", "status", "stop"],
    "Review the work": ["diff", "logs", "report", "reopen", "drop", "open", "land", "audit"],
    "Steer a plan": ["answer", "retry", "accept", "skip", "apply", "sync", "cap"],
    "Set up and tidy up": ["init", "check", "test", "doctor", "clean", "schema", "completion"],
    "Leads and other machines": ["lead", "join"],
    "For agents in a lane": [*mail.SUMMARIES, "capacity", "handoff", "ledger"],
}
# Any other command has a module of its own name.
_SHARED_MODULES = {
    **dict.fromkeys(["rehearse", "init", "check", "test", "doctor", "schema"], "setup"),
    "plan": "planning",
    **dict.fromkeys(["run", "join", "stop", "clean"], "running"),
    **dict.fromkeys(["status", "logs", "diff", "report", "audit"], "watching"),
    **dict.fromkeys(["answer", "retry", "accept", "skip", "apply", "cap"], "steering"),
    **dict.fromkeys(["reopen", "drop", "open", "land", "sync"], "reworking"),
}
# These are only listed. `main` of the package sends them on before typer is loaded.
_WITHOUT_TYPER = {**mail.SUMMARIES, "ledger": "Read or write the plan's records."}
_COMMANDS = {
    name: _SHARED_MODULES.get(name, name)
    for names in SECTIONS.values()
    for name in names
    if name not in _WITHOUT_TYPER
}
_GROUPS = ("lead", "handoff")


class _InSections(TyperGroup):
    # The classes of these arguments are click's or typer's own, depending on typer's version.
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            loaded = (name for name in names if name in self.commands)
            # With so high a limit, the short help is the whole first sentence.
            if rows := [(n.ljust(width), self.commands[n].get_short_help_str(200)) for n in loaded]:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"swarmlead {version('swarmlead')}")
        raise typer.Exit


def _exit_with(code: int | None, **_: object) -> None:
    raise typer.Exit(code or 0)


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def with_commands(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(
        cls=_InSections,
        help="Keep a swarm of coding agents moving until the plan is verified.",
        epilog="`swarmlead COMMAND --help` says more about a command.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(result_callback=_exit_with)(_options)
    for name in names:
        module = import_module(f"orchestrator.cli.commands.{_COMMANDS[name]}")
        if name in _GROUPS:
            app.add_typer(module.app, name=name)
        else:
            app.command()(getattr(module, name))
    for name, summary in _WITHOUT_TYPER.items():
        app.command(name, help=summary)(lambda: None)
    return app


def main(arguments: list[str]) -> int:
    # Only the command that is asked for is loaded, as the lead's imports are slow.
    being_completed = os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS", "")
    # A word that is still being typed, such as `cap`, may become another command.
    first = arguments[:1] or re.findall(r"^\S+ +(\S+) ", being_completed)
    asked = set(_COMMANDS).intersection(first)
    app = with_commands(asked if asked or arguments == ["--version"] else _COMMANDS)
    completion_init()
    try:
        app(arguments, prog_name="swarmlead")
    except LedgerError as error:
        raise CommandError(str(error)) from None
    return 0
