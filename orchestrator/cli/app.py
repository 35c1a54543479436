"""The developer's commands."""

from typing import Annotated

import typer

from ledger import LedgerError
from orchestrator.cli import (
    applying,
    auditing,
    capacity,
    checking,
    cleaning,
    doctor,
    handing,
    leading,
    logs,
    mail,
    rehearsing,
    reporting,
    running,
    status,
    steering,
)
from orchestrator.errors import CommandError

app = typer.Typer(
    help="Keep a swarm of coding agents moving until the plan is verified.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"swarmlead {version('swarmlead')}")
        raise typer.Exit


def _exit_with(code: int | None, **_: object) -> None:
    raise typer.Exit(code or 0)


@app.callback(result_callback=_exit_with)
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


for _command in (
    rehearsing.rehearse,
    checking.check,
    running.run,
    running.stop,
    cleaning.clean,
    doctor.doctor,
    status.status,
    logs.logs,
    reporting.report,
    auditing.audit,
    steering.answer,
    steering.retry,
    applying.skip,
    applying.apply,
    steering.cap,
    capacity.capacity,
):
    app.command()(_command)
app.add_typer(leading.app, name="lead")
app.add_typer(handing.app, name="handoff")
# Listed here for the help. `main` of the package sends them on before typer is loaded.
for _name, _summary in {**mail.SUMMARIES, "ledger": "Read or write the plan's records."}.items():
    app.command(_name, help=_summary)(lambda: None)


def main(arguments: list[str]) -> int:
    try:
        app(arguments, prog_name="swarmlead")
    except LedgerError as error:
        raise CommandError(str(error)) from None
    return 0
