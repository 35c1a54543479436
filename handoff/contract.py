"""Which contract a packet is bound to."""

from pathlib import Path

import ledger
from handoff.errors import HandoffError


def live_contract_id(plan: Path) -> str | None:
    """Return the id of the plan's contract, or None for a plan that is too old to have one."""
    if not (plan / "contract.json").exists() and not (plan / "contracts").exists():
        return None
    try:
        return ledger.Ledger(plan).contract_id
    except ledger.LedgerError as error:
        raise HandoffError(f"cannot read the contract of {str(plan)!r}: {error}") from error
