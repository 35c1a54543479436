"""Messages as files: one spool of letters to the lead, and one mailbox for each task."""
