"""The account of a plan, for people."""
