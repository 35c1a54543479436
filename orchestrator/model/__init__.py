"""Plain types and pure functions that every layer shares."""

from typing import Any

from orchestrator.model.attempts import AttemptResult, Ending, Pane
from orchestrator.model.mail import LEAD, Mail

Json = dict[str, Any]

__all__ = ["LEAD", "AttemptResult", "Ending", "Json", "Mail", "Pane"]
