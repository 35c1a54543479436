"""Plain types and pure functions that every layer shares."""

from orchestrator.model.attempts import AttemptResult, Ending, Pane
from orchestrator.model.mail import LEAD, Mail

__all__ = ["LEAD", "AttemptResult", "Ending", "Mail", "Pane"]
