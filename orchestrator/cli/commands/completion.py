"""`completion`: a script for the shell, made from the commands themselves.

The script holds every command and option, so a Tab starts swarmlead only for the ids of tasks.
"""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import typer

from orchestrator.errors import BadInput
from orchestrator.text import printable

_TASK_IDS = "swarmlead completion tasks 2>/dev/null"


class Command(NamedTuple):
    # Such as "lead show", and "" for swarmlead itself.
    path: str
    # Each with its help.
    options: dict[str, str]
    words: dict[str, str]
    # The options that a value follows, which is often a path.
    valued: list[str]
    takes_task: bool


def completion(shell: Annotated[str, typer.Argument(help="bash, zsh or fish.")]) -> None:
    """Print the script that completes commands in your shell.

    \b
    bash, in ~/.bashrc:  eval "$(swarmlead completion bash)"
    zsh, after compinit: eval "$(swarmlead completion zsh)"
    fish, once:          swarmlead completion fish > ~/.config/fish/completions/swarmlead.fish
    """
    if shell == "tasks":
        print(*_task_ids(), sep="\n")
        return
    if shell not in _SCRIPTS:
        raise BadInput(f"there is no completion for {shell!r}; name bash, zsh or fish")
    print(script(shell))


def script(shell: str) -> str:
    from orchestrator.cli.app import with_commands

    commands = list(_commands("", typer.main.get_command(with_commands())))
    return "\n".join(_SCRIPTS[shell](commands))


def _task_ids() -> list[str]:
    from orchestrator.plan.locate import repository_root
    from orchestrator.plan.opening import existing_plan
    from orchestrator.settings.file import SETTINGS_NAME
    from orchestrator.settings.validation import read_settings

    with suppress(BadInput):
        settings = read_settings((repo := repository_root()) / SETTINGS_NAME)
        ids = [task.id for task in settings.tasks]
        if settings.plan:
            ids = [task["id"] for task in existing_plan(repo, settings.plan).contract["tasks"]]
        return [printable(name.removeprefix("T-")) for name in ids]
    return []


def _commands(path: str, command: Any) -> Iterator[Command]:
    below = {
        name: each for name, each in getattr(command, "commands", {}).items() if not each.hidden
    }
    flags = [
        each for each in command.params if each.param_type_name == "option" and not each.hidden
    ]
    options = {
        name: each.help or "" for each in flags for name in (*each.opts, *each.secondary_opts)
    }
    words = {name: (each.help or "").partition("\n")[0] for name, each in below.items()}
    yield Command(
        path,
        options | {"--help": "Show the help."},
        dict.fromkeys(_SCRIPTS, "") if path == "completion" else words,
        [name for each in flags if not each.is_flag for name in each.opts],
        any(each.name == "task" and each.param_type_name == "argument" for each in command.params),
    )
    for name, each in below.items():
        yield from _commands(f"{path} {name}".strip(), each)


def _cases(commands: list[Command]) -> Iterator[str]:
    """For bash and zsh: sets `flags`, `names` and `valued` from the words in `typed`."""
    yield '  case "$typed " in'
    # The longest first, so that `lead show` is not taken for `lead`.
    for each in sorted(commands, key=lambda command: -len(command.path)):
        pattern = f"{shlex.quote(f' {each.path} ')}*" if each.path else "*"
        flags, valued = (shlex.quote(" ".join(names)) for names in (each.options, each.valued))
        names = f"$({_TASK_IDS})" if each.takes_task else shlex.quote(" ".join(each.words))
        first = f'[ "$typed" = {shlex.quote(f" {each.path}".rstrip())} ] && names={names}'
        yield f"    {pattern}) flags={flags} valued={valued}; {first} ;;"
    yield "  esac"


def _bash(commands: list[Command]) -> Iterator[str]:
    yield """\
_swarmlead() {
  local typed= flags= names= valued= word current=${COMP_WORDS[COMP_CWORD]} IFS=$' \\t\\n'
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word == -* ]] || typed="$typed $word"
  done"""
    yield from _cases(commands)
    yield """\
  COMPREPLY=()
  [[ " $valued " == *" ${COMP_WORDS[COMP_CWORD-1]} "* ]] && return
  [[ $current == -* ]] && names=$flags
  for word in $names; do
    [[ $word == "$current"* ]] && COMPREPLY+=("$word")
  done
  return 0
}
complete -o default -F _swarmlead swarmlead"""


def _zsh(commands: list[Command]) -> Iterator[str]:
    yield """\
_swarmlead() {
  local typed= flags= names= valued= word
  for word in ${words[2,CURRENT-1]}; do
    [[ $word == -* ]] || typed="$typed $word"
  done"""
    yield from _cases(commands)
    yield """\
  [[ $PREFIX == -* ]] && names=$flags
  if [[ -z $names || " $valued " == *" ${words[CURRENT-1]} "* ]]; then
    _files
  else
    compadd -- ${=names}
  fi
}
compdef _swarmlead swarmlead"""


def _fish(commands: list[Command]) -> Iterator[str]:
    def quoted(text: str) -> str:
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"

    yield """\
function __swarmlead_typed
    set -l typed (commandline -opc | string match -rv '^-')
    set typed[1] swarmlead
    string match -qr -- "^$argv[1]" "$typed"
end"""
    for each in commands:
        typed = f"swarmlead {each.path}".strip()
        first, later = (
            f"complete -c swarmlead -n {quoted(f'__swarmlead_typed {quoted(typed + end)}')}"
            for end in ("$", "$" if each.words else "( |$)")
        )
        for name, summary in each.words.items():
            yield f"{first} -f -a {name} -d {quoted(summary)}"
        if each.takes_task:
            yield f"{first} -f -a {quoted(f'({_TASK_IDS})')}"
        for name, summary in each.options.items():
            flag = f"-l {name[2:]}" if name.startswith("--") else f"-s {name[1:]}"
            yield f"{later} {flag}{' -r' * (name in each.valued)} -d {quoted(summary)}"


_SCRIPTS = {"bash": _bash, "zsh": _zsh, "fish": _fish}
