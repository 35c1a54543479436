"""The worktrees of tasks and of landings, and the developer's commands in them."""
