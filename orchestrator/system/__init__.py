"""Files, processes, clocks and git, as the rest of the supervisor needs them."""
