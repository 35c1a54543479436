"""Runs one plan on several machines. Only a plan shared through PostgreSQL loads this."""
