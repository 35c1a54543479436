"""Confines a command to the files, variables and network that a policy gives it.

`policy` says what is allowed, and `kinds` has the ways to enforce that. On Linux, `launcher`
starts each command, so it and the modules that it imports load little.
"""

# The output of a command that never ran starts with this, and its launcher exits with this.
CANNOT_START = "swarmlead: the sandbox cannot start: "
NOT_STARTED = 125
