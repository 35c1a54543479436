"""herdr-peers, protocol 1. Keepers import this: the standard library and `handoff.secrets` only."""
