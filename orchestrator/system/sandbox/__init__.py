"""Confining a command to the files, variables and network that a policy gives it.

`policy` says what is allowed, and `kinds` has the ways to enforce that. On Linux, `launcher`
starts each command, so it and the modules that it imports load little.
"""

# How the output of a command begins that never ran.
CANNOT_START = "swarmlead: the sandbox cannot start: "
