"""A guarded record layer for Deep Work Plan (DWP) v6 and v7 plan folders."""

from ledger.abilities import Abilities, effective_abilities
from ledger.api import Ledger, materialize
from ledger.config import Config, load_config, set_addon, set_host_ability
from ledger.context_text import describe_dead_end, render_context
from ledger.contract import command_class
from ledger.controls import ControlRun
from ledger.creation import allocate_plan
from ledger.errors import LedgerBusy, LedgerError, Refused
from ledger.gates import GateRun
from ledger.needs import Need
from ledger.resources import LimitState, Quantity

__all__ = [
    "Abilities",
    "Config",
    "ControlRun",
    "GateRun",
    "Ledger",
    "LedgerBusy",
    "LedgerError",
    "LimitState",
    "Need",
    "Quantity",
    "Refused",
    "allocate_plan",
    "command_class",
    "describe_dead_end",
    "effective_abilities",
    "load_config",
    "materialize",
    "render_context",
    "set_addon",
    "set_host_ability",
]
