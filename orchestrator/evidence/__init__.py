"""Reads what a check printed: whether it tested anything, and what it measured."""
