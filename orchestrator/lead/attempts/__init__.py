"""Runs the attempts of lanes on this machine, whichever host leads."""
