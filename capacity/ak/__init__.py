"""A client for `ak` (coding-agents-kit) that treats it as optional and fallible."""

from capacity.ak.answers import Doctor, KindHealth, LeaseResult, LeaseState, Pick
from capacity.ak.client import Ak
from capacity.ak.kinds import knows

__all__ = ["Ak", "Doctor", "KindHealth", "LeaseResult", "LeaseState", "Pick", "knows"]
