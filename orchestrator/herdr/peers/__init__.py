"""herdr-peers, protocol 1: who leads a plan there, and the messages that panes paste."""
