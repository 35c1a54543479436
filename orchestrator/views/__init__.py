"""Read-only views of a plan: the board and logs, the report, and the audit."""
