"""The command that serves the live page."""

from typing import Annotated

from typer import Option

from orchestrator.cli.shared import PlanOption


def web(
    plan: PlanOption = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="The port. The default is the last, or any.")
    ] = None,
) -> None:
    """Serve a live page on this machine, to watch the run and review its work."""
    from orchestrator.web.server import serve

    serve(plan, port)
