"""Makes the lead's decisions: it turns a state and an event into commands, with no I/O."""
