"""Makes a plan's folder from the settings, and keeps its records and amendments."""
