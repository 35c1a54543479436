"""The shell around the core. It finds out who leads, and carries out the core's commands."""
