"""The `capacity` command. Lanes run it, so it has a module of its own that loads little."""

from typing import Annotated

import typer

from orchestrator.app.advice import advise
from orchestrator.cli.shared import JsonOption, PlanOption, print_json
from orchestrator.text import say
from orchestrator.views.status import account_line


def capacity(
    plan: PlanOption = None,
    as_json: JsonOption = False,
    context_pct: Annotated[
        float | None,
        typer.Option(metavar="N", min=0, max=100, help="How full your context is, in percent."),
    ] = None,
) -> None:
    """Say whether to continue, prepare or hand off. In a lane, the lead acts on it too."""
    advice = advise(plan, context_pct)
    if as_json:
        print_json(advice)
    else:
        decision = f"{advice['decision']} ({advice['reason']})"
        say("\n".join([*map(account_line, advice["accounts"]), decision, advice["line"]]))
