"""Handles what reaches beyond this repository: the remote, child plans and `on_event`."""
