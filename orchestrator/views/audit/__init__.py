"""Checking a plan's history against the guarantees, for users and for the tests of faults."""
