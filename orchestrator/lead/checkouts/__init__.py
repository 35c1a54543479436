"""A term's workspaces for checks, and the developer's commands in any workspace."""
