"""Messages as files: a spool towards the lead, a mailbox per task, and bells to wake readers."""
