"""Messages as files: one spool of letters to the lead, and one mailbox for each task."""

from orchestrator.mail.mailbox import Mailbox
from orchestrator.mail.spool import Outbox, Spool, outbox_name, spool_of_caller

__all__ = ["Mailbox", "Outbox", "Spool", "outbox_name", "spool_of_caller"]
