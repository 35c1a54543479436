"""Replays commits of a real repository as a plan, one task for each."""
