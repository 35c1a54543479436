"""Takes a task from its lane's claim to the plan's branch, in the steps that the core orders."""
