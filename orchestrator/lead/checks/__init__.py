"""Runs the repository's own commands, and keeps the workspaces in which tasks are checked."""
