"""The supervisor behind the `swarmlead` command.

Its public surface is the command line. The modules here may change in any release; the
libraries are `ledger`, `capacity` and `handoff`.
"""
