"""A guarded record layer for Deep Work Plan (DWP) v6 and v7 plan folders."""

from ledger.api import Ledger, materialize
from ledger.contract import command_class
from ledger.creation import allocate_plan
from ledger.errors import LedgerBusy, LedgerError, Refused
from ledger.gates import GateRun

__all__ = [
    "GateRun",
    "Ledger",
    "LedgerBusy",
    "LedgerError",
    "Refused",
    "allocate_plan",
    "command_class",
    "materialize",
]
