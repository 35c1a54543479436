"""How much quota an account has left, and what to do about it.

Everything here is pure: no I/O and no clock. Times are epoch seconds that the caller passes in.
The client for the `ak` program is `capacity.ak`, which must be imported by name.
"""

from capacity.accounts import Account, profile_name
from capacity.advice import Advice, Candidate, Decision, context_limit, decide, rank, soonest_reset
from capacity.assessment import Assessment, assess, capacity_line
from capacity.caps import Cap, lowest_cap, parse_caps
from capacity.errors import CapacityError
from capacity.readings import CACHE_SECONDS, Reading, Window
from capacity.thresholds import Thresholds, Verdict

__all__ = [
    "CACHE_SECONDS",
    "Account",
    "Advice",
    "Assessment",
    "Candidate",
    "Cap",
    "CapacityError",
    "Decision",
    "Reading",
    "Thresholds",
    "Verdict",
    "Window",
    "assess",
    "capacity_line",
    "context_limit",
    "decide",
    "lowest_cap",
    "parse_caps",
    "profile_name",
    "rank",
    "soonest_reset",
]
