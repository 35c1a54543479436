"""Which contract a packet is bound to."""

from pathlib import Path

from handoff.errors import HandoffError


def live_contract_id(plan: Path) -> str | None:
    """None for a plan from before DWP had contracts."""
    if not (plan / "contract.json").exists() and not (plan / "contracts").exists():
        return None
    # Imported late: a caller that passes the id in does not pay for loading the ledger.
    from ledger import Ledger, LedgerError

    try:
        return Ledger(plan).contract_id
    except LedgerError as error:
        raise HandoffError(f"cannot read the contract of {str(plan)!r}: {error}") from error
