"""The errors that a lead expects from the world. Any other is a fault of ours, and ends it."""

from handoff import HandoffError
from ledger import LedgerError
from orchestrator.errors import CommandError

EXPECTED_ERRORS = (CommandError, HandoffError, LedgerError, OSError)
