"""Runs the ledger's own command line on the plan that the other commands would use."""

import argparse
from contextlib import suppress
from pathlib import Path

from ledger import cli
from orchestrator.app.caller import refuse_in_lane
from orchestrator.errors import BadInput
from orchestrator.plan.finding import find_plan, named_plan, restore_if_gone
from orchestrator.plan.layout import Layout, marker_file, repository_root
from orchestrator.settings.file import SETTINGS_NAME, read_toml


def run_verb(arguments: list[str]) -> int:
    if cli.writes(arguments):
        refuse_in_lane("ledger, with a verb that writes,")
    if not any(word.partition("=")[0] == "--plan" for word in arguments):
        # Some verbs need no plan, and the others say so themselves.
        with suppress(BadInput):
            arguments = ["--plan", _default_plan(), *arguments]
    layout = _swarm_plan(arguments) if cli.writes(arguments) else None
    if layout and layout.host:
        from orchestrator.app.plans import open_records, require_own_records

        require_own_records(open_records(layout.folder), "ledger")
    code = cli.main(arguments)
    if layout:
        from orchestrator.app.orders import save_records

        save_records(layout)
    return code


def _swarm_plan(arguments: list[str]) -> Layout | None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--plan", type=Path)
    folder = parser.parse_known_args(arguments)[0].plan
    return Layout(folder) if folder and marker_file(folder).exists() else None


def _default_plan() -> str:
    restore_if_gone()
    if folder := named_plan(None):
        return str(folder)
    repo = repository_root()
    existing = read_toml(repo / SETTINGS_NAME)[1].get("plan")
    if isinstance(existing, str):
        return str(repo / existing)
    return str(find_plan(only_to_read=True).folder)
