"""Serves the page of a plan on this machine, and takes the developer's commands from it."""
