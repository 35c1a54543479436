"""The list of commands, from their help."""

from collections import Counter
from typing import NamedTuple

from typer.main import get_command

from orchestrator.cli.app import SECTIONS, with_commands
from orchestrator.cli.commands import mail
from tests.reference.markdown import item

SEE = {
    "plan": "planning.md",
    "report": "web.md#the-report",
    "audit": "faults.md",
    "init": "settings.md#a-first-file",
    "check": "settings.md#checking-it",
    "completion": "settings.md#in-an-editor-or-a-shell",
    "sync": "delivery.md#when-the-base-moves",
    "join": "hosts.md",
    "ledger": "ledger.md",
    "handoff write": "packets.md",
    **dict.fromkeys(["status", "logs"], "watching.md"),
    **dict.fromkeys(["diff", "reopen", "drop", "open", "land"], "reviewing.md"),
    **dict.fromkeys(["answer", "retry", "skip", "apply"], "steering.md"),
    "accept": "quality.md",
}
# So many commands take it that the page says so once, in its own words.
_PLAN = "--plan"


class Parameter(NamedTuple):
    spelling: str
    help: str | None

    @property
    def is_option(self):
        return self.spelling.startswith("-")


class Command(NamedTuple):
    name: str
    help: str
    parameters: list[Parameter]


def parts():
    root = get_command(with_commands())
    sections = {
        title: [each for name in names for each in _commands(name, root.commands[name])]
        for title, names in SECTIONS.items()
    }
    every = [command for commands in sections.values() for command in commands]
    uses = Counter(each for command in every for each in command.parameters if each.is_option)
    shared = [each for each, count in uses.items() if count > 1]
    lines = []
    for title, commands in sections.items():
        lines += [f"## {title}", "", *(line for c in commands for line in _entry(c, shared)), ""]
    lines += ["## Shared options", ""]
    lines += [item(*each) for each in shared if not each.spelling.startswith(_PLAN)]
    without = [f"`{each.name}`" for each in every if not _takes_plan(each)]
    plan = item(f"{_PLAN} FOLDER", f"The plan's folder, for all but {', '.join(without)}.")
    return {"commands": [*lines, plan]}


def _takes_plan(command):
    # The ledger has a command line of its own.
    spellings = (each.spelling.split()[0] for each in command.parameters)
    return _PLAN in spellings or command.name == "ledger"


def _entry(command, shared):
    """Arguments and shared options stand beside the name, and each other option has a line."""
    usage, own = [command.name], {}
    for each in command.parameters:
        if not each.is_option:
            usage.append(each.spelling)
        elif each.spelling.split()[0] == _PLAN:
            continue
        elif each in shared:
            usage.append(f"[{each.spelling.split()[0]}]")
        else:
            own.setdefault(each.help, []).append(each.spelling)
    options = (item("`, `".join(names), text, depth=1) for text, names in own.items())
    return [item(" ".join(usage), command.help, see=SEE.get(command.name)), *options]


def _commands(name, command):
    if name in mail.SUMMARIES:
        actions = (each for each in mail.parser_of(name)._actions if each.dest != "help")
        yield Command(name, command.help, list(map(_of_argparse, actions)))
    elif hasattr(command, "commands"):
        for inner, each in command.commands.items():
            yield from _commands(f"{name} {inner}", each)
    else:
        # What follows this mark is laid out for a terminal.
        summary = command.help.partition("\b")[0]
        yield Command(name, summary, list(map(_of_typer, command.params)))


def _of_typer(parameter):
    if parameter.param_type_name == "argument":
        name = parameter.metavar or parameter.name.upper()
        return Parameter(name if parameter.required else f"[{name}]", parameter.help)
    value = "" if parameter.is_flag else f" {parameter.metavar or parameter.name.upper()}"
    return Parameter("|".join(parameter.opts) + value, parameter.help)


def _of_argparse(action):
    if not action.option_strings:
        return Parameter(action.metavar or action.dest.upper(), action.help)
    value = {0: "", "?": f" [{action.metavar}]"}.get(action.nargs, f" {action.metavar}")
    return Parameter("|".join(action.option_strings) + value, action.help)
