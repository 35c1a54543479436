"""What differs between agents: how each is started, and what its output reveals.

Keepers import this package, so it uses the standard library only.
"""
