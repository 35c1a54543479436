"""The shell around the core: who leads, and the effects that a lead has on the world."""
