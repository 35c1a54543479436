"""`swarmlead ledger`: the ledger's own command line, with the plan found as for other commands."""

from contextlib import suppress

from ledger import cli
from orchestrator.cli.caller import refuse_in_lane
from orchestrator.errors import BadInput
from orchestrator.plan.locate import (
    SETTINGS_NAME,
    find_plan,
    named_plan,
    read_toml,
    repository_root,
)


def main(arguments: list[str]) -> int:
    if cli.writes(arguments):
        refuse_in_lane("ledger, with a verb that writes,")
    if not any(word.partition("=")[0] == "--plan" for word in arguments):
        # Some verbs need no plan, and the others say so themselves.
        with suppress(BadInput):
            arguments = ["--plan", _default_plan(), *arguments]
    return cli.main(arguments)


def _default_plan() -> str:
    if folder := named_plan(None):
        return str(folder)
    repo = repository_root()
    existing = read_toml(repo / SETTINGS_NAME)[1].get("plan")
    return str(
        repo / existing if isinstance(existing, str) else find_plan(only_to_read=True).folder
    )
