"""Makes the lead's decisions: it turns a state and an event into commands, with no I/O."""

from orchestrator.core.events import Emit
from orchestrator.core.rules import account_named
from orchestrator.core.state import State
from orchestrator.core.tasks import Lane, Task

__all__ = ["Emit", "Lane", "State", "Task", "account_named"]
