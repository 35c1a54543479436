"""What a person sees of a plan while it runs: the board, the narration and the agents' work."""
