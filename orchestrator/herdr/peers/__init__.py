"""herdr-peers, protocols 1 and 2: who leads a plan there, and the messages that panes paste."""
