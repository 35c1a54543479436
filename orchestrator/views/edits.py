"""Finds the edits of `swarm.toml` that have not been applied to the plan."""

from orchestrator.core.state import State
from orchestrator.errors import BadInput
from orchestrator.plan.edits import differences
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.validation import read_settings


def unapplied_edits(records: PlanRecords, state: State) -> list[str]:
    """List how `swarm.toml` differs from the plan, unless it describes another plan."""
    applied = StoredSettings.load(records.layout).settings
    path = records.layout.repo / SETTINGS_NAME
    if records.lead_status().elsewhere or not path.exists():
        return []
    try:
        edited = read_settings(path, to_join=records.layout.host is not None)
    except BadInput as error:
        return [f"! {error}"]
    same_plan = (edited.name, edited.plan) == (applied.name, applied.plan)
    lines = differences(applied, edited, state) if same_plan and not edited.only_joins else []
    # `clean` removes the accounts' variables.
    known = records.layout.variables_file.exists()
    return [line for line in lines if known or not line.endswith("'s env")]


def unapplied_note(edits: list[str]) -> str | None:
    note = f"{SETTINGS_NAME} has edits that the plan lacks; see `swarmlead apply --dry-run`"
    return note if edits else None
