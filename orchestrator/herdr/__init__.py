"""Herdr, the terminal multiplexer: its socket, its panes, and what may be typed into them."""
